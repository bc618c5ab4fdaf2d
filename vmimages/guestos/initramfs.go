package guestos

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/cavaliergopher/cpio"
)

// moduleDir holds the modules, named so that they sort in the order to load them.
const moduleDir = "/modules"

// Initramfs describes a guest's first file system. Keys are absolute paths in it.
type Initramfs struct {
	// Programs gives the host path of each file to copy as an executable.
	Programs map[string]string
	// Data gives the content of other files.
	Data map[string][]byte
	// Modules names the kernel modules that Enter loads.
	Modules []string
}

// Write stores the archive in a new file. It is left uncompressed, which is
// what boots fastest.
func (i Initramfs) Write(file string, kernel Kernel) (err error) {
	modules, err := kernel.resolve(i.Modules)
	if err != nil {
		return err
	}
	data := map[string][]byte{}
	maps.Copy(data, i.Data)
	for n, module := range modules {
		data[fmt.Sprintf("%s/%02d-%s", moduleDir, n, module.name)] = module.code
	}
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, out.Close()) }()
	buffer := bufio.NewWriterSize(out, 1<<20)
	a := archive{cpio.NewWriter(buffer), map[string]bool{"/": true}}
	for _, name := range slices.Sorted(maps.Keys(i.Programs)) {
		err = errors.Join(err, a.addProgram(name, i.Programs[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(data)) {
		err = errors.Join(err, a.add(name, 0o644, int64(len(data[name])), bytes.NewReader(data[name])))
	}
	return errors.Join(err, a.Close(), buffer.Flush(), out.Chmod(0o644))
}

type archive struct {
	*cpio.Writer
	folders map[string]bool
}

func (a archive) addProgram(name, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return a.add(name, 0o755, info.Size(), file)
}

func (a archive) add(name string, mode cpio.FileMode, size int64, content io.Reader) error {
	if err := a.addFolder(path.Dir(name)); err != nil {
		return err
	}
	if err := a.WriteHeader(&cpio.Header{Name: name[1:], Mode: cpio.TypeReg | mode, Size: size}); err != nil {
		return err
	}
	_, err := io.Copy(a, content)
	return err
}

func (a archive) addFolder(name string) error {
	if a.folders[name] {
		return nil
	}
	a.folders[name] = true
	if err := a.addFolder(path.Dir(name)); err != nil {
		return err
	}
	return a.WriteHeader(&cpio.Header{Name: name[1:], Mode: cpio.TypeDir | 0o755})
}
