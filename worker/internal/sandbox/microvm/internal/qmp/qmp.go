// Package qmp sends commands to QEMU's machine protocol.
package qmp

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// Monitor is one connection to QEMU, for one goroutine. Closing the connection
// ends a call that waits.
type Monitor struct {
	out *json.Encoder
	in  *json.Decoder
	// migration is the status in the latest migration event.
	migration string
}

// ErrMigration means that QEMU could not write a VM's state, or would not take it.
var ErrMigration = errors.New("the migration failed")

// Args are a command's arguments.
type Args = map[string]any

type message struct {
	Return json.RawMessage
	Error  *struct{ Desc string }
	Event  string
	Data   json.RawMessage
}

// Open reads QEMU's greeting and makes it accept commands.
func Open(conn io.ReadWriter) (*Monitor, error) {
	m := &Monitor{out: json.NewEncoder(conn), in: json.NewDecoder(conn)}
	if _, err := m.read(); err != nil {
		return nil, err
	}
	return m, m.Do("qmp_capabilities", Args{})
}

// Do runs a command and waits for its answer.
func (m *Monitor) Do(command string, args Args) error {
	if err := m.out.Encode(Args{"execute": command, "arguments": args}); err != nil {
		return fmt.Errorf("qemu %s: %w", command, err)
	}
	for {
		answer, err := m.read()
		switch {
		case err != nil:
			return err
		case answer.Error != nil:
			return fmt.Errorf("qemu %s: %s", command, answer.Error.Desc)
		case answer.Return != nil:
			return nil
		}
	}
}

// Migrate runs "migrate" or "migrate-incoming" to its end. Memory that is kept
// in a shared file stays out of the stream.
func (m *Monitor) Migrate(command, uri string) error {
	err := m.Do("migrate-set-capabilities", Args{"capabilities": []Args{
		{"capability": "events", "state": true},
		{"capability": "x-ignore-shared", "state": true},
	}})
	if err == nil {
		err = m.Do(command, Args{"uri": uri})
	}
	for err == nil && m.migration != "completed" {
		if m.migration == "failed" {
			return fmt.Errorf("qemu %s: %w", command, ErrMigration)
		}
		_, err = m.read()
	}
	return err
}

func (m *Monitor) read() (message, error) {
	var next message
	err := m.in.Decode(&next)
	if err == nil && next.Event == "MIGRATION" {
		var data struct{ Status string }
		err = json.Unmarshal(next.Data, &data)
		m.migration = data.Status
	}
	if err != nil {
		return next, fmt.Errorf("qemu's monitor: %w", err)
	}
	return next, nil
}
