package natsapi

import (
	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func startCommand(c *call, body struct {
	wire.Target
	schema.CommandRequest
}) (any, error) {
	return door.StartCommand(c.ctx, c.tenant.Session(body.ID), body.CommandRequest)
}

func listCommands(c *call, body wire.Target) (any, error) {
	return door.ListCommands(c.ctx, c.tenant.Session(body.ID))
}

func readOutput(c *call, body struct {
	wire.CommandTarget
	schema.Reading
}) (any, error) {
	return c.tenant.Session(body.ID).Output(c.ctx, body.PID, body.Reading)
}

func sendInput(c *call, body struct {
	wire.CommandTarget
	schema.Input
}) (any, error) {
	return struct{}{}, door.SendInput(c.ctx, c.tenant.Session(body.ID), body.PID, body.Input)
}

func sendSignal(c *call, body struct {
	wire.CommandTarget
	schema.SignalRequest
}) (any, error) {
	return struct{}{}, door.SendSignal(c.ctx, c.tenant.Session(body.ID), body.PID, body.SignalRequest)
}

func resize(c *call, body struct {
	wire.CommandTarget
	schema.TerminalSize
}) (any, error) {
	return struct{}{}, c.tenant.Session(body.ID).Resize(c.ctx, body.PID, body.TerminalSize)
}
