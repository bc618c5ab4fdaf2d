package vmimages

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// HostWarmRoot returns the folder that holds the warm-ups of the host's own toolchains.
func (s *Store) HostWarmRoot() string { return filepath.Join(s.dir, "toolchains") }

// WarmHost runs a language's warm-up with the host's command tool, unless that has
// been done, and returns the name of its folder in HostWarmRoot.
func (s *Store) WarmHost(ctx context.Context, l Language, tool string) (string, error) {
	info, err := os.Stat(tool)
	if err != nil {
		return "", err
	}
	name := l.WarmName() + "-" + digestIn(fingerprint(tool, info.Size(), info.ModTime().UnixNano()))[:8]
	target := filepath.Join(s.HostWarmRoot(), name)
	err = s.work(ctx, "warm-"+name, func(dir string) error {
		if exists(target) {
			return nil
		}
		warm, kit := filepath.Join(dir, "warm"), filepath.Join(dir, "kit")
		err := errors.Join(os.Mkdir(warm, 0o755), os.Chmod(warm, 0o755), os.Mkdir(kit, 0o700))
		for file, text := range l.Kit() {
			err = errors.Join(err, os.WriteFile(filepath.Join(kit, file), []byte(text), 0o600))
		}
		if err != nil {
			return err
		}
		// It gets what a sandbox would, and none of the worker's own variables.
		command := l.WarmCommand(tool, warm, kit)
		cmd := exec.CommandContext(ctx, command.Args[0], command.Args[1:]...)
		cmd.Env = slices.Concat([]string{"PATH=" + defaultPath, "HOME=" + kit, "LANG=C.UTF-8"}, command.Settings())
		if err := runTool(cmd, "the warm-up of "+l.Name); err != nil {
			return err
		}
		if err := flush(warm); err != nil {
			return err
		}
		return os.Rename(warm, target)
	})
	if err != nil {
		return "", err
	}
	return name, nil
}
