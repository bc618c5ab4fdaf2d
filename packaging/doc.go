// Package packaging holds the release script, and tests each way to install a
// release. They have the build tag "deploy"; `make test-install` runs them.
package packaging
