package bucket

import "testing"

// SetPageKeys shortens the pages of listings for one test.
func SetPageKeys(t *testing.T, n int) {
	before := pageKeys
	pageKeys = n
	t.Cleanup(func() { pageKeys = before })
}
