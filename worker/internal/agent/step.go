package agent

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/user"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/ids"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
)

const (
	// stepScript is in a folder that no image keeps.
	stepScript       = "/dev/shm/.sandfleet-step"
	mostAccountBytes = 4 << 20
	// mostGroups is the kernel's bound.
	mostGroups = 1 << 16
)

// planStep completes the plan for a step of a build.
func (a *Agent) planStep(p plan, program *pb.Program, script []byte) (plan, error) {
	files := a.files.as(true)
	if program.Step.FreeUser {
		if err := files.freeUser(); err != nil {
			return p, err
		}
	}
	found, err := files.lookUp(program.Step.User)
	if err != nil {
		return p, err
	}
	groups := slices.Compact(slices.Sorted(slices.Values(append(found.Sgids, found.Gid))))
	groups = slices.DeleteFunc(groups, func(id int) bool { return checkID(id) != nil }) // no file can have such a one
	p.Account = &Account{UID: found.Uid, GID: found.Gid, Groups: groups[:min(len(groups), mostGroups)]}
	p.Argv, p.Root, p.Env = program.Args, found.Uid == 0, map[string]string{"HOME": cmp.Or(found.Home, "/")}
	maps.Copy(p.Env, program.Env)
	if len(script) == 0 {
		return p, nil
	}
	p.scratch, p.Argv = stepScript, append(p.Argv, stepScript)
	return p, files.put(stepScript, script)
}

// lookUp resolves USER as Docker does. The sandbox's `user` is always known, and yields to the image's own accounts.
func (a access) lookUp(name string) (*user.ExecUser, error) {
	passwd, err1 := a.accounts("/etc/passwd")
	group, err2 := a.accounts("/etc/group")
	if err := cmp.Or(err1, err2); err != nil {
		return nil, err
	}
	passwd = session.ReplaceUser(passwd, "") + "\nroot:x:0:0::/root:\nuser:x:1000:1000::" + languages.Home + ":\n"
	group += "\nroot:x:0:\nuser:x:1000:\n"
	found, err := user.GetExecUser(name, nil, strings.NewReader(passwd), strings.NewReader(group))
	if err != nil {
		return nil, schema.Errorf(schema.CodeInvalidRequest, "%.100q is no account of the image: %.200v", name, err)
	}
	return found, cmp.Or(checkID(found.Uid), checkID(found.Gid))
}

// lookUpOwner resolves --chown, where a bare id stands for the group too.
func (a access) lookUpOwner(name string) (*user.ExecUser, error) {
	if _, err := strconv.Atoi(name); err == nil {
		name += ":" + name
	}
	return a.lookUp(name)
}

func checkID(id int) error {
	if id < 0 || id >= ids.Count {
		return schema.Errorf(schema.CodeInvalidRequest, "the id %d is not among a sandbox's, which end at %d", id, ids.Count-1)
	}
	return nil
}

// accounts reads an account file, which may be missing.
func (a access) accounts(name string) (string, error) {
	file, size, err := a.openFile(name)
	if refused, ok := errors.AsType[*schema.Error](err); ok && refused.Code == schema.CodeNotFound {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	if size > mostAccountBytes {
		return "", schema.Errorf(schema.CodeTooLarge, "%s is over %d MiB", name, mostAccountBytes>>20)
	}
	text, err := io.ReadAll(io.LimitReader(file, size))
	return string(text), err
}

func (a access) freeUser() error {
	for _, name := range session.AccountFiles {
		text, err := a.accounts("/" + name)
		if rest := session.ReplaceUser(text, ""); err == nil && rest != text {
			_, err = a.write("/"+name, nil, strings.NewReader(rest))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
