package selfexe

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
)

// loaderSettings matches the names by which glibc's loader reads its settings, which no option turns off.
var loaderSettings = regexp.MustCompile(`/etc/ld[\w.-]*\.(preload|cache)\x00`)

// Install copies the Files to dir, from where they can run in a root that nobody vouches for.
func Install(dir string) error {
	files, err := Files()
	for name, source := range files {
		install := copyFile
		if name == loaderName {
			install = copyLoader
		}
		err = errors.Join(err, install(source, filepath.Join(dir, name)))
	}
	return err
}

// Keep is Files, with copies in dir of those that an upgrade could replace.
func Keep(dir string) (map[string]string, error) {
	files, err := Files()
	for name, source := range files {
		if source != running {
			files[name] = filepath.Join(dir, name)
			err = errors.Join(err, copyFile(source, files[name]))
		}
	}
	return files, err
}

// copyLoader empties those names in the copy, or an image could have its own library loaded into the agent.
func copyLoader(source, target string) error {
	code, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	for _, name := range loaderSettings.FindAllIndex(code, -1) {
		code[name[0]] = 0
	}
	return os.WriteFile(target, code, 0o755)
}

func copyFile(source, target string) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.Create(target)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}
