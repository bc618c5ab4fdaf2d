package natsapi

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doortest"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// catalogue lists its images, and exports an archive with no end.
type catalogue struct {
	door.Tenant
	images []schema.Image
	ended  chan error
}

func (c catalogue) ListImages(context.Context) ([]schema.Image, error) { return c.images, nil }

func (c catalogue) ExportImage(_ context.Context, _ string, to io.Writer) (err error) {
	for err == nil {
		_, err = to.Write(make([]byte, 300_000))
	}
	c.ended <- err
	return err
}

func TestAListOf10000ImagesComesInSlices(t *testing.T) {
	images := make([]schema.Image, 10_000)
	for i := range images {
		images[i] = schema.Image{Name: fmt.Sprint("tasks/", strings.Repeat("x", 100), i), Digest: fmt.Sprintf("sha256:%064d", i)}
	}
	c := serve(t, doortest.Gate{Tenant: catalogue{images: images}}, deadline)
	var whole []byte
	slices := 0
	for subject := wire.OpImageList.Subject("acme"); subject != ""; slices++ {
		reply := expect(t, c.send(&nats.Msg{Subject: subject}), "", "")
		whole, subject = append(whole, reply.Data...), reply.Header.Get(wire.HeaderNext)
	}
	var list wire.ImageList
	if err := json.Unmarshal(whole, &list); err != nil || slices < 2 || !reflect.DeepEqual(list.Images, images) {
		t.Errorf("%d slices held %d images: %v", slices, len(list.Images), err)
	}
}

func TestADownloadEndsWhenItsCallerLeaves(t *testing.T) {
	for how, maxStall := range map[string]time.Duration{"canceled": time.Hour, "deadline": 50 * time.Millisecond} {
		ended := make(chan error, 1)
		c := serve(t, doortest.Gate{Tenant: catalogue{ended: ended}}, maxStall)
		msg := message(wire.OpImageExport, `{"name": "a"}`, nil)
		expect(t, c.send(msg), "", "")
		if how == "canceled" {
			c.send(&nats.Msg{Subject: wire.OpAbandon.Subject("acme"), Reply: msg.Reply})
		}
		if err := <-ended; !strings.Contains(err.Error(), how) {
			t.Errorf("it ended with %v", err)
		}
		if err := c.stop(t.Context()); err != nil || c.door.transfers.held["acme"] != 0 {
			t.Errorf("%d transfers are left: %v", c.door.transfers.held["acme"], err)
		}
	}
}
