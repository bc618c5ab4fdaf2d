// Package fcapi makes the few calls to Firecracker's API that booting, saving
// and restoring a VM take. Names follow Firecracker's OpenAPI description, and
// paths are as the jailed process sees them.
package fcapi

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
)

// Client talks to one Firecracker process. It keeps no connection open.
type Client struct{ http http.Client }

// New returns a client that reaches the API socket through dial.
func New(dial func(context.Context) (net.Conn, error)) *Client {
	return &Client{http.Client{Transport: &http.Transport{
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		DisableKeepAlives: true,
	}}}
}

// Refusal is Firecracker's answer to a call that it would not carry out.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Machine is a VM with a vsock device, and no network.
type Machine struct {
	CPUs                    int
	MemoryMiB               int64
	Kernel, Initramfs, Args string
	// Image is a read-only drive and Disk a writable one. Both are set, or neither.
	Image, Disk string
	// Vsock is where Firecracker listens for connections to the guest.
	Vsock string
}

type object = map[string]any

type call struct {
	method, path string
	body         object
}

// Boot configures the VM and starts its kernel.
func (c *Client) Boot(ctx context.Context, m Machine) error {
	const firstGuestCID = 3
	calls := []call{
		{http.MethodPut, "/machine-config", object{"vcpu_count": m.CPUs, "mem_size_mib": m.MemoryMiB}},
		{http.MethodPut, "/boot-source", object{"kernel_image_path": m.Kernel, "initrd_path": m.Initramfs, "boot_args": m.Args}},
		{http.MethodPut, "/vsock", object{"guest_cid": firstGuestCID, "uds_path": m.Vsock}},
	}
	if m.Disk != "" {
		calls = append(calls, drive("image", m.Image, true), drive("disk", m.Disk, false))
	}
	return c.send(ctx, append(calls, call{http.MethodPut, "/actions", object{"action_type": "InstanceStart"}})...)
}

func drive(id, path string, readOnly bool) call {
	return call{http.MethodPut, "/drives/" + id, object{"drive_id": id, "path_on_host": path, "is_root_device": false, "is_read_only": readOnly}}
}

// Save pauses the VM for good and writes its snapshot. With sparse, only pages
// that are resident get written, which is all of them only if none can be in swap.
func (c *Client) Save(ctx context.Context, state, memory string, sparse bool) error {
	kind := "Full"
	if sparse {
		kind = "Diff"
	}
	return c.send(ctx,
		call{http.MethodPatch, "/vm", object{"state": "Paused"}},
		call{http.MethodPut, "/snapshot/create", object{"snapshot_type": kind, "snapshot_path": state, "mem_file_path": memory}})
}

// Pause stops the VM and writes the state of its CPUs and devices, but not its memory.
//
// The API has no call for that. A snapshot writes the state first, so this asks for
// one whose memory file cannot be opened, and accepts that failure and no other.
// It is also what lets vsock work after Resume.
func (c *Client) Pause(ctx context.Context, state string) error {
	err := c.send(ctx,
		call{http.MethodPatch, "/vm", object{"state": "Paused"}},
		call{http.MethodPut, "/snapshot/create", object{"snapshot_type": "Full", "snapshot_path": state, "mem_file_path": "/"}})
	if err != nil && strings.Contains(err.Error(), "open on the memory backing file") {
		return nil
	}
	return err
}

// Resume lets the VM go on after Pause.
func (c *Client) Resume(ctx context.Context) error {
	return c.send(ctx, call{http.MethodPatch, "/vm", object{"state": "Resumed"}})
}

// Restore maps a snapshot's memory, copy on write, and resumes the VM.
func (c *Client) Restore(ctx context.Context, state, memory string) error {
	return c.send(ctx, call{http.MethodPut, "/snapshot/load", object{
		"snapshot_path": state,
		"mem_backend":   object{"backend_type": "File", "backend_path": memory},
		"resume_vm":     true,
	}})
}

func (c *Client) send(ctx context.Context, calls ...call) error {
	for _, call := range calls {
		if err := c.do(ctx, call); err != nil {
			return fmt.Errorf("firecracker %s %s: %w", call.method, call.path, err)
		}
	}
	return nil
}

func (c *Client) do(ctx context.Context, call call) error {
	body, err := json.Marshal(call.body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, call.method, "http://firecracker"+call.path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	var fault struct {
		Message string `json:"fault_message"`
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, 1<<16)).Decode(&fault) // the status is enough without it
	return Refusal(response.Status + ": " + fault.Message)
}
