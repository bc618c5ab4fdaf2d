package main

import (
	"errors"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/mdlayher/sdnotify"
)

// openSystemd returns nil, which ignores every call, if no service manager listens.
// It hides the socket from child processes: runc would hand it to a container.
func openSystemd(log hclog.Logger) *sdnotify.Notifier {
	systemd, err := sdnotify.New()
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		log.Warn("cannot reach systemd", "error", err)
	}
	_ = os.Unsetenv(sdnotify.Socket) // fails only for a malformed name
	return systemd
}

// tellJoined sets the status for which the launch hook in terraform/ waits.
func tellJoined(systemd *sdnotify.Notifier, log hclog.Logger) {
	if err := systemd.Notify(sdnotify.Ready, sdnotify.Statusf("taking jobs")); err != nil {
		log.Warn("cannot tell systemd that the worker has joined", "error", err)
	}
}
