package httpapi

import (
	"net/http"
	"strconv"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func startCommand(c *call) error {
	return withBody(c, func(req schema.CommandRequest) error {
		started, err := door.StartCommand(c.ctx(), c.inside(), req)
		return c.answer(http.StatusCreated, started, err)
	})
}

func listCommands(c *call) error {
	list, err := door.ListCommands(c.ctx(), c.inside())
	return c.answer(http.StatusOK, list, err)
}

func onCommand(handle func(c *call, pid int) error) handler {
	return func(c *call) error {
		pid, err := strconv.ParseUint(c.r.PathValue("pid"), 10, 31)
		if err != nil {
			return wire.Invalid("pid", "pid is %.50q; give the number that came with the command", c.r.PathValue("pid"))
		}
		return handle(c, int(pid))
	}
}

func readOutput(c *call, pid int) error {
	output, err := c.inside().Output(c.ctx(), pid, c.reading)
	return c.answer(http.StatusOK, output, err)
}

func sendInput(c *call, pid int) error {
	return withBody(c, func(input schema.Input) error { return c.done(door.SendInput(c.ctx(), c.inside(), pid, input)) })
}

func sendSignal(c *call, pid int) error {
	return withBody(c, func(req schema.SignalRequest) error { return c.done(door.SendSignal(c.ctx(), c.inside(), pid, req)) })
}

func resize(c *call, pid int) error {
	return withBody(c, func(size schema.TerminalSize) error { return c.done(c.inside().Resize(c.ctx(), pid, size)) })
}
