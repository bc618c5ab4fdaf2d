package vminit

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"testing"
	"time"
)

// said returns what the host sends to a guest that answers so many times.
func said(t *testing.T, answers int, speak func(io.ReadWriter) error) []byte {
	t.Helper()
	var sent bytes.Buffer
	left := strings.NewReader(strings.Repeat("\x00", answers))
	if err := speak(struct {
		io.Reader
		io.Writer
	}{left, &sent}); err != nil || left.Len() > 0 {
		t.Fatalf("%d answers are unread: %v", left.Len(), err)
	}
	return sent.Bytes()
}

// Guests that an earlier release saved expect exactly this.
func TestVersion1(t *testing.T) {
	if ToAgent != 'a' || ToMeter != 'm' || toExport != 'x' || Port != 1024 {
		t.Error("the way to the agent, the meter or the files has changed")
	}
	if got := said(t, 1, func(conn io.ReadWriter) error { return Tidy(conn, 0x0102) }); string(got) != "t\x02\x01\x00\x00\x00\x00\x00\x00" {
		t.Errorf("Tidy sent %q", got)
	}
	before := time.Now().UnixNano()
	got := said(t, 2, Refresh)
	if len(got) != 1+64+8 || got[0] != 'r' {
		t.Fatalf("Refresh sent %q", got)
	}
	if clock := int64(binary.LittleEndian.Uint64(got[65:])); clock < before || clock > time.Now().UnixNano() {
		t.Errorf("Refresh sent the time %d", clock)
	}
}

func TestFreePagesIncludeEachCPUs(t *testing.T) {
	const zoneinfo = "Node 0, zone    DMA32\n  pages free     1000\n        min      50\n      nr_free_pages 1000\n" +
		"  pagesets\n    cpu: 0\n              count: 30\n              high:  378\n    cpu: 1\n              count: 4\n"
	if got := freePages(zoneinfo); got != 1034 {
		t.Errorf("got %d", got)
	}
}
