package runcmd

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandfleet/sandfleet/schema"
)

// Saver writes what a program made beneath a local folder, and nowhere else.
type Saver struct {
	Dir string
	// Saved is told the path of each file.
	Saved func(path string)
}

// Files writes collected files, replacing those of the same name. The
// program's own file is left out, as it would replace the user's.
func (s Saver) Files(files []schema.File, codeFile string) (err error) {
	for _, f := range files {
		if f.Path != codeFile {
			err = errors.Join(err, s.write(f.Path, f.Bytes, os.O_TRUNC))
		}
	}
	return err
}

// Pictures writes each picture among the outputs as plot-N, replacing no file.
func (s Saver) Pictures(outputs []schema.Output) error {
	n := 0
	for _, output := range outputs {
		data, ending := picture(output)
		for data != nil {
			n++
			if err := s.write(fmt.Sprintf("plot-%d.%s", n, ending), data, os.O_EXCL); err == nil {
				break
			} else if !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	return nil
}

// Values returns the text of each output that is no picture.
func Values(outputs []schema.Output) (texts []string) {
	for _, output := range outputs {
		if data, _ := picture(output); data == nil && output.Text("text/plain") != "" {
			texts = append(texts, output.Text("text/plain"))
		}
	}
	return texts
}

func picture(output schema.Output) (data []byte, ending string) {
	for _, ending := range []string{"png", "jpeg"} {
		if data, err := base64.StdEncoding.DecodeString(output.Text("image/" + ending)); err == nil && len(data) > 0 {
			return data, ending
		}
	}
	if svg := output.Text("image/svg+xml"); svg != "" {
		return []byte(svg), "svg"
	}
	return nil, ""
}

func (s Saver) write(name string, data []byte, ifPresent int) error {
	if err := os.MkdirAll(s.Dir, 0o777); err != nil {
		return fmt.Errorf("save in %s: %s", s.Dir, err.Error())
	}
	root, err := os.OpenRoot(s.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	_ = root.MkdirAll(filepath.Dir(name), 0o777) // The open reports a failure better.
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|ifPresent, 0o666)
	if err == nil {
		_, err = f.Write(data)
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		return fmt.Errorf("save %q in %s: %w", name, s.Dir, err)
	}
	s.Saved(filepath.Join(s.Dir, name))
	return nil
}
