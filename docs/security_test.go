// Package docs holds the manual, and tests that keep it true.
package docs

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestEveryPromiseNamesATestThatExists(t *testing.T) {
	var sources strings.Builder
	project := os.DirFS("..")
	err := fs.WalkDir(project, ".", func(name string, entry fs.DirEntry, err error) error {
		if name != "." && strings.HasPrefix(name, ".") && entry.IsDir() {
			return fs.SkipDir
		}
		if strings.HasSuffix(name, "_test.go") || strings.Contains(name, "/sandboxtest/") && !entry.IsDir() {
			var text []byte
			text, err = fs.ReadFile(project, name)
			sources.Write(text)
		}
		return err
	})
	page, missing := os.ReadFile("security.md")
	if err != nil || missing != nil {
		t.Fatal(err, missing)
	}
	lastCells := regexp.MustCompile("(?m)\\| (`[A-Z][^|]*`) \\|$").FindAllStringSubmatch(string(page), -1)
	if len(lastCells) == 0 {
		t.Fatal("the page names no tests")
	}
	for _, cell := range lastCells {
		for _, name := range regexp.MustCompile(`\w+`).FindAllString(cell[1], -1) {
			if all := sources.String(); !strings.Contains(all, "func "+name+"(") && !strings.Contains(all, `"`+name+`"`) {
				t.Errorf("there is no test %s", name)
			}
		}
	}
}
