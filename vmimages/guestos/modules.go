package guestos

import (
	"bufio"
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ulikunitz/xz"
)

// module is an uncompressed kernel module.
type module struct {
	name string
	code []byte
}

// resolve returns the named modules and all that they need, in the order to
// load them. A name that the kernel has no file for is taken to be built in.
func (k Kernel) resolve(names []string) ([]module, error) {
	paths, err := k.modulePaths()
	if err != nil {
		return nil, err
	}
	var order []module
	var add func(name string) error
	add = func(name string) error {
		name = moduleName(name)
		if paths[name] == "" || slices.ContainsFunc(order, func(m module) bool { return m.name == name }) {
			return nil
		}
		code, needs, err := readModule(paths[name])
		if err != nil {
			return fmt.Errorf("kernel module %s: %w", name, err)
		}
		for _, need := range needs {
			if err := add(need); err != nil {
				return err
			}
		}
		order = append(order, module{name, code})
		return nil
	}
	for _, name := range names {
		if err := add(name); err != nil {
			return nil, err
		}
	}
	return order, nil
}

func (k Kernel) modulePaths() (map[string]string, error) {
	paths := map[string]string{}
	err := filepath.WalkDir(k.modules, func(path string, _ fs.DirEntry, err error) error {
		if name, _, found := strings.Cut(filepath.Base(path), ".ko"); found {
			paths[moduleName(name)] = path
		}
		return err
	})
	return paths, err
}

// moduleName gives one spelling: the kernel treats - and _ alike.
func moduleName(name string) string { return strings.ReplaceAll(name, "-", "_") }

func readModule(path string) (code []byte, needs []string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	var source io.Reader = bufio.NewReader(file)
	if strings.HasSuffix(path, ".xz") {
		if source, err = xz.NewReader(source); err != nil {
			return nil, nil, err
		}
	}
	if code, err = io.ReadAll(source); err != nil {
		return nil, nil, err
	}
	needs, err = dependencies(code)
	return code, needs, err
}

func dependencies(code []byte) ([]string, error) {
	object, err := elf.NewFile(bytes.NewReader(code))
	if err != nil {
		return nil, err
	}
	section := object.Section(".modinfo")
	if section == nil {
		return nil, nil
	}
	info, err := section.Data()
	for field := range strings.SplitSeq(string(info), "\x00") {
		if list, found := strings.CutPrefix(field, "depends="); found {
			return strings.Split(list, ","), nil
		}
	}
	return nil, err
}
