// Package platform keeps the folder that a sandbox sees as languages.PlatformDir: the
// agent's binary and the fork server. Saved memory has those files mapped, so the
// folder travels with it, and a paused session outlives the release that started it.
package platform

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// A snapshot has the folder as a tar, and the SHA-256 of that in hex.
const folderPart, idPart = "platform", "platform-id"

// Folder is one such folder. It must not change once it has been saved.
type Folder struct {
	Dir string

	mu sync.Mutex
	// id and chunks are known from the first Save on.
	id     string
	chunks []snapshot.Chunk
}

// Save adds the folder to a snapshot. It reads the folder only if the store lacks some of it.
func (f *Folder) Save(ctx context.Context, to snapshot.Sink) error {
	id, chunks := f.saved()
	part, reused := to.Part(folderPart), 0
	for _, chunk := range chunks {
		there, err := part.Reuse(ctx, chunk)
		if err != nil {
			return err
		} else if !there {
			break
		}
		reused++
	}
	if reused == 0 || reused < len(chunks) {
		var err error
		if id, err = f.pack(ctx, part, chunks[:reused:reused]); err != nil {
			return fmt.Errorf("save the agent's files: %w", err)
		}
	}
	return to.Put(ctx, idPart, strings.NewReader(id))
}

func (f *Folder) saved() (id string, chunks []snapshot.Chunk) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.id, f.chunks
}

// pack adds the rest of the folder to a part that has its first chunks.
func (f *Folder) pack(ctx context.Context, part snapshot.PartWriter, chunks []snapshot.Chunk) (id string, err error) {
	packed, write := io.Pipe()
	defer packed.Close()
	sum := sha256.New()
	go func() {
		out := bufio.NewWriterSize(io.MultiWriter(sum, write), 1<<20)
		write.CloseWithError(cmp.Or(sandbox.PackFolder(out, f.Dir), out.Flush()))
	}()
	for piece, at := make([]byte, 1<<20), 0; ; at++ {
		n, err := io.ReadFull(packed, piece)
		if err == io.EOF {
			break
		} else if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			return "", err
		}
		if at == len(chunks) {
			chunk, err := part.Add(ctx, piece[:n])
			if err != nil {
				return "", err
			}
			chunks = append(chunks, chunk)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.id, f.chunks = fmt.Sprintf("%x", sum.Sum(nil)), chunks
	return f.id, nil
}
