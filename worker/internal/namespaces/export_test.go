package namespaces

var SharedRoot = (*Host).sharedRoot
