package session

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// StepTailBytes is how much of each of its streams a step's outcome has.
const StepTailBytes = 4 << 10

// Builder carries out a Dockerfile's steps, one at a time, in a session that allows root and does nothing else.
type Builder interface {
	// RunStep runs a program with no input, under the session's limits, and then kills
	// every process. Its output goes to emit, and only the end of it into the outcome.
	RunStep(ctx context.Context, step Step, emit func(schema.Event)) (schema.Outcome, error)
	// Unpack lays a tar over a folder, with its modes, owners, links and attributes. It leaves
	// out devices, pipes, and whatever would land in /dev, /proc, /sys or Sandfleet's own folder.
	Unpack(ctx context.Context, to Destination, tar io.Reader) error
}

// Step is a RUN.
type Step struct {
	Args []string `json:"args"`
	// Script, if there is one, goes in a file outside the image, whose path is added to Args.
	Script string `json:"script,omitempty"`
	// Env gets only HOME and the network's variables added, where it lacks them.
	Env map[string]string `json:"env,omitempty"`
	// Dir is made if it is missing.
	Dir string `json:"dir"`
	// User is a name or an id from the sandbox's files, perhaps with a colon and a group. Empty is root.
	User string `json:"user,omitempty"`
	// FreeUser first deletes the account `user`, so that the step can have its name or its id.
	FreeUser bool `json:"free_user,omitempty"`
}

// Destination says where a tar goes.
type Destination struct {
	// Path is absolute. It is made, with its parents, if it is missing, and only then does an entry named "." count.
	Path string `json:"path"`
	// Lone says that the tar has one file, which is to have the path itself unless that is a folder.
	Lone bool `json:"lone,omitempty"`
	// Owner, written as Step.User is, gets all that is made. With none, files keep the tar's owners.
	Owner string `json:"owner,omitempty"`
}

// AccountFiles are those to which every sandbox adds a line for `user`.
var AccountFiles = []string{"etc/passwd", "etc/group", "etc/shadow", "etc/gshadow"}

var addedAccounts = []string{
	"user:x:1000:1000::/home/user:/bin/bash", "user:x:1000:1000::/home/user:/bin/sh", "user:x:1000:", "user:*:::::::", "user:*::",
}

// ReplaceUser returns one of the AccountFiles with other text in place of that line.
func ReplaceUser(file, with string) string {
	var edited strings.Builder
	for line := range strings.Lines(file) {
		if slices.Contains(addedAccounts, strings.TrimSuffix(line, "\n")) {
			line, with = with, ""
		}
		edited.WriteString(line)
	}
	return edited.String()
}
