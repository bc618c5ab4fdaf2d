package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sandfleet/sandfleet/loadtest/internal/drive"
	"github.com/sandfleet/sandfleet/schema"
)

// launcher returns the command that runs argv in a folder, as programs see it.
type launcher func(ctx context.Context, dir string, argv, env []string) *exec.Cmd

// target runs each request as `python3 main.py` in a new folder, and answers
// as a fleet would, so that one judge checks both sides.
func (r *root) target(launch launcher, n needs) drive.Target {
	return func(ctx context.Context, body json.RawMessage) (json.RawMessage, error) {
		var request schema.Request
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, err
		}
		if cmp.Or(request.Language, schema.Python) != schema.Python || len(request.Files)+len(request.Cases)+len(request.StdinBytes) > 0 {
			return nil, errors.New("a baseline runs only Python code with stdin, args and env; take this case out of the corpus")
		}
		dir, err := os.MkdirTemp(r.scratch, "job")
		if err != nil {
			return nil, err
		}
		if err := os.WriteFile(filepath.Join(dir, "main.py"), []byte(request.Code), 0o644); err != nil {
			return nil, err
		}
		env := r.env()
		for name, value := range request.Env {
			env = append(env, name+"="+value)
		}
		command := launch(ctx, filepath.Join(r.inside, filepath.Base(dir)), append([]string{r.quickest(n), "main.py"}, request.Args...), env)
		return outcome(command, request.Stdin)
	}
}

func outcome(command *exec.Cmd, stdin string) (json.RawMessage, error) {
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	if stdin != "" {
		command.Stdin = strings.NewReader(stdin)
	}
	status := schema.StatusOK
	if err := command.Run(); command.ProcessState == nil {
		return nil, err
	} else if err != nil {
		status = schema.StatusError
	}
	ended := command.ProcessState
	return json.Marshal(schema.Outcome{
		Status: status, ExitCode: new(ended.ExitCode()), Stdout: stdout.String(), Stderr: stderr.String(),
		Usage: schema.Usage{CPUMS: (ended.UserTime() + ended.SystemTime()).Seconds() * 1000},
	})
}

// bare is the interpreter with no protection at all.
func (r *root) bare(ctx context.Context, dir string, argv, env []string) *exec.Cmd {
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	command.Dir, command.Env, command.SysProcAttr = dir, env, &syscall.SysProcAttr{Chroot: r.chroot}
	return command
}

// bubblewrap gives new namespaces and a read-only root, but no limits.
func (r *root) bubblewrap(ctx context.Context, dir string, argv, env []string) *exec.Cmd {
	command := exec.CommandContext(ctx, "bwrap", slices.Concat([]string{
		"--unshare-all", "--die-with-parent", "--ro-bind", cmp.Or(r.image, "/"), "/", "--dev", "/dev", "--proc", "/proc",
		"--bind", r.scratch, r.inside, "--chdir", dir,
	}, argv)...)
	command.Env = env
	return command
}

// ctrRun starts a container on the root that the tier uses. With --rootfs it
// makes no snapshot, which is the quickest that ctr can be.
func (r *root) ctrRun(socket string) launcher {
	return func(ctx context.Context, dir string, argv, env []string) *exec.Cmd {
		args := []string{
			"--address", socket, "--namespace", "bench", "run", "--rm", "--rootfs", "--read-only", "--cgroup", "", "--cwd", dir,
			"--fifo-dir", filepath.Join(r.scratch, "fifo"), "--runc-root", filepath.Join(r.scratch, "runc"),
			"--mount", fmt.Sprintf("type=bind,src=%s,dst=%s,options=rbind:rw", r.scratch, r.inside),
		}
		for _, setting := range env {
			args = append(args, "--env", setting)
		}
		// Killing ctr would leave its container behind.
		return exec.CommandContext(context.WithoutCancel(ctx), "ctr", slices.Concat(args, []string{r.image, filepath.Base(dir)}, argv)...)
	}
}

// containerdSocket finds the daemon that the fleet started, so that both sides share it.
func (f *fleet) containerdSocket() (socket string, err error) {
	dir := f.bench.launcher.Path(f.name)
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "containerd.sock" {
			socket = path
			return fs.SkipAll
		}
		return nil
	})
	if socket == "" {
		return "", errors.Join(err, fmt.Errorf("no containerd.sock under %s", dir))
	}
	return filepath.EvalSymlinks(socket)
}
