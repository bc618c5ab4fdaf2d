package cgroup

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"
)

var errNoFreezer = errors.New("the freezer cgroup controller is not mounted")

// Freeze stops every process of a group from NewForPrograms, and returns once all have stopped. With false it lets them go on.
func (g *Group) Freeze(ctx context.Context, frozen bool) error {
	if g.at.freezer == "" {
		return errNoFreezer
	}
	control := g.at.freezer + g.at.pick("/freezer.state", "/cgroup.freeze")
	if !frozen {
		return write(control, g.at.pick("THAWED", "0"))
	}
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if err := write(control, g.at.pick("FROZEN", "1")); err != nil {
			return err
		}
		state, err := os.ReadFile(g.at.freezer + g.at.pick("/freezer.state", "/cgroup.events"))
		if err != nil || strings.Contains(string(state), g.at.pick("FROZEN", "frozen 1")) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return errors.Join(ctx.Err(), g.Freeze(ctx, false))
		}
	}
}
