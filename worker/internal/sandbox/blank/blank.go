// Package blank starts a sandbox before its image is known, so that the first job on a new image
// does not wait for namespaces, a runtime or an agent. Such a sandbox has no disk and no template.
// Its root holds only mount points, until the host swaps that for the image's.
package blank

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// Wait is what the agent of a blank sandbox does before it serves. It answers Greet, and returns what Begin sends.
func Wait() (runtime languages.Runtime, err error) {
	pb.Rehearse()
	var size uint32
	if _, err := io.CopyN(os.Stdout, os.Stdin, 1); err != nil {
		return runtime, err
	}
	if err := binary.Read(os.Stdin, binary.LittleEndian, &size); err != nil {
		return runtime, err
	}
	encoded := make([]byte, size)
	if _, err := io.ReadFull(os.Stdin, encoded); err != nil {
		return runtime, err
	}
	return runtime, json.Unmarshal(encoded, &runtime)
}

// Greet returns once the agent has called Wait. If it ends instead, the error quotes its standard error.
func Greet(ctx context.Context, agent io.ReadWriteCloser, stderr *os.File) error {
	defer context.AfterFunc(ctx, func() { _ = agent.Close() })()
	greeting := []byte{0}
	_, err := agent.Write(greeting)
	if err == nil {
		_, err = io.ReadFull(agent, greeting)
	}
	if err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("the agent ended as it started: %s", sandbox.LastWords(stderr)))
	}
	return nil
}

// Begin has the agent serve, once its root has been swapped.
func Begin(ctx context.Context, agent io.ReadWriteCloser, runtime languages.Runtime) error {
	defer context.AfterFunc(ctx, func() { _ = agent.Close() })()
	encoded, err := json.Marshal(runtime)
	if err == nil {
		_, err = agent.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(encoded))), encoded...))
	}
	return err
}

// WriteRoot fills the root of a blank sandbox.
func WriteRoot(root string) (err error) {
	for _, dir := range []string{"/dev", "/etc", "/proc", "/tmp", landing, languages.Home, languages.PlatformDir} {
		err = errors.Join(err, os.MkdirAll(root+dir, 0o755))
	}
	return cmp.Or(err, os.WriteFile(root+"/etc/passwd", nil, 0o644), os.WriteFile(root+"/etc/group", nil, 0o644), sandbox.OpenToAll(root))
}
