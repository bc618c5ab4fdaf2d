package e2bapi

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// startFolder is where an image has its template's start and ready commands.
	startFolder = "/etc/e2b"
	readyWithin = 10 * time.Minute
	tailBytes   = 2 << 10
)

func startArgv(verb string) []string {
	return []string{"/bin/sh", startFolder + "/run", verb, strconv.Itoa(int(readyWithin.Seconds()))}
}

// userFor returns root for root, and else the unprivileged user. exact is false if that is another account.
func userFor(account string) (user schema.User, exact bool) {
	name, _, _ := strings.Cut(account, ":")
	if name == root || name == "0" {
		return schema.Root, true
	}
	return "", name == "" || name == userName || name == "1000"
}

// starter is the user who can run a command as an account.
func starter(account string) schema.User {
	if user, exact := userFor(account); exact {
		return user
	}
	return schema.Root
}

var errReplaced = schema.Errorf(schema.CodeUnavailable, "the template was replaced while its sandbox was being made; try again")

// createReady returns a sandbox of this very image that is ready, and whose timeout runs from then. It leaves no other behind.
func createReady(ctx context.Context, sessions door.Sessions, req schema.SessionRequest, image schema.Image) (schema.Session, error) {
	if image.Labels[buildLabel] == "" {
		return sessions.CreateSession(ctx, req)
	}
	lifetimes, account := req.Lifetimes, image.Labels[startLabel]
	if account != "" {
		req.LifetimeMS, req.PauseAfterMS = max(req.LifetimeMS, readyWithin.Milliseconds()), 0
		req.IdleTimeoutMS = req.LifetimeMS
	}
	info, err := sessions.CreateSession(ctx, req)
	if err != nil {
		return info, err
	}
	if info.Metadata[tokenKey] != req.Metadata[tokenKey] {
		return info, awaitOther(ctx, sessions.Session(info.ID), account)
	}
	id := info.ID
	if info.ImageDigest != image.Digest {
		err = errReplaced
	} else if account != "" {
		if err = awaitReady(ctx, sessions.Session(id), account, "start", "ready"); err == nil {
			info, err = sessions.ExtendSession(ctx, id, lifetimes)
		}
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
		defer cancel()
		_ = sessions.DeleteSession(ctx, id) // Its lifetime ends it otherwise.
	}
	return info, err
}

// awaitOther waits for a sandbox that another call has made, and may still be starting.
func awaitOther(ctx context.Context, box session.Commands, account string) error {
	if account == "" {
		return nil
	}
	return awaitReady(ctx, box, account, "ready")
}

// awaitReady returns once the ready command has passed, or either command has failed.
func awaitReady(ctx context.Context, box session.Commands, account string, verbs ...string) error {
	ctx, stop := context.WithTimeout(ctx, readyWithin)
	defer stop()
	ended := make(chan error, len(verbs))
	for _, verb := range verbs {
		pid, err := box.Start(ctx, session.Command{Argv: startArgv(verb), User: starter(account), Tag: verb})
		if err != nil {
			return err
		}
		go func() {
			if err := awaitCommand(ctx, box, pid, verb); err != nil || verb == "ready" {
				ended <- err
			}
		}()
	}
	return <-ended
}

func awaitCommand(ctx context.Context, box session.Commands, pid int, verb string) error {
	var tail string
	exit, err := box.Attach(ctx, pid, func(event schema.Event) {
		tail += event.Text
		tail = tail[max(len(tail)-tailBytes, 0):]
	})
	if err != nil || exit == (session.Exit{}) {
		return err
	}
	message := fmt.Sprintf("the template's %s command failed (%s)\n%s", verb, newEndEvent(exit).Status, strings.ToValidUTF8(tail, ""))
	return invalid("%s", strings.TrimSpace(message))
}
