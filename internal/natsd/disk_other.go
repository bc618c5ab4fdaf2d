//go:build !linux

package natsd

// diskIsFull leaves it to a write to find out.
func diskIsFull(string) bool { return false }
