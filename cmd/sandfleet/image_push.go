package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/schema"
)

func imagePushCommand() *cobra.Command {
	var (
		name  string
		force bool
		flags imageFlags
	)
	cmd := fleetCommand("push NAME", "Publish an installed image to the fleet, uploading the layers that it lacks", oneArg("installed image", "data"),
		func(f fleetCall, args []string) error { return f.push(args[0], cmp.Or(name, args[0]), force, flags) })
	cmd.Example = "  sandfleet image push data\n  sandfleet image push reports --name team/reports:v2"
	cmd.Flags().StringVar(&name, "name", "", "its name in the catalogue (default: the same)")
	cmd.Flags().BoolVar(&force, "force", false, "upload every layer, which mends any that is damaged in the store")
	flags.bind(cmd.Flags())
	return cmd
}

func (f fleetCall) push(installed, name string, force bool, flags imageFlags) error {
	store, err := openImageStore()
	if err != nil {
		return err
	}
	local, err := store.Get(installed)
	if err != nil {
		return err
	}
	config, diffIDs, open, err := store.Content(local)
	if err != nil {
		return err
	}
	// Given no list, the fleet would choose the modules, and the digest would be another.
	req, err := flags.complete(schema.ImageRequest{Name: name, Config: config, Preload: append([]string{}, local.Manifest.Preload...)})
	if err != nil {
		return err
	}
	openLayer := func(digest string) (io.ReadCloser, error) {
		diffID, err := v1.NewHash(digest)
		if err != nil {
			return nil, err
		}
		tar, err := open(diffID)
		if err != nil {
			return nil, err
		}
		return showUpload(f.cmd.ErrOrStderr(), fmt.Sprintf("layer %.19s", digest), sizeOf(tar), tar), nil
	}
	for i := 0; force && i < len(diffIDs); i++ {
		tar, err := openLayer(diffIDs[i].String())
		if err != nil {
			return err
		}
		_, err = f.PutLayer(f.ctx, req.Tier, diffIDs[i].String(), tar)
		if tar.Close(); err != nil {
			return err
		}
	}
	pushed, err := f.makeImage(req, openLayer)
	if err == nil && pushed.Digest != local.Digest {
		fmt.Fprintf(f.cmd.ErrOrStderr(), "sandfleet: its digest here is %.19s, since this store has it flattened or as an earlier release read it\n", local.Digest)
	}
	return err
}

// sizeOf returns 0 if it cannot tell.
func sizeOf(content io.Reader) int64 {
	if file, ok := content.(*os.File); ok {
		if info, err := file.Stat(); err == nil {
			return info.Size()
		}
	}
	return 0
}

// upload prints how much of its content has been read, every few seconds until it is closed.
type upload struct {
	content    io.ReadCloser
	sent       atomic.Int64
	stop, done chan struct{}
}

func showUpload(log io.Writer, what string, size int64, content io.ReadCloser) io.ReadCloser {
	fmt.Fprintf(log, "Uploading %s (%s)\n", what, mebibytes(size))
	u := &upload{content: content, stop: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(u.done)
		for tick := time.Tick(5 * time.Second); ; {
			select {
			case <-tick:
				fmt.Fprintf(log, "  %s of %s\n", mebibytes(u.sent.Load()), mebibytes(size))
			case <-u.stop:
				return
			}
		}
	}()
	return u
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.content.Read(p)
	u.sent.Add(int64(n))
	return n, err
}

func (u *upload) Close() error {
	close(u.stop)
	<-u.done
	return u.content.Close()
}
