package vminit

import (
	"errors"
	"net"
	"testing"
	"time"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

func TestWakeBringsNewEntropyAndTheTime(t *testing.T) {
	seeds := map[[seedBytes]byte]bool{}
	for _, template := range templates {
		mux, far := pb.Local() // net.Pipe would hold each write until it is read
		host, _ := mux.Open()
		guest, _ := far.Accept()
		var clock int64
		chosen := make(chan sandbox.Spec, 1)
		go answerWake(guest, //nolint:errcheck // Wake fails with it
			func(seed [seedBytes]byte) error { seeds[seed] = true; return nil },
			func(nanos int64) error { clock = nanos; return nil },
			func(spec sandbox.Spec, _ bool) error { chosen <- spec; return nil })
		before, want := time.Now().UnixNano(), sandbox.Spec{Template: template, Disk: true, Size: sandbox.Size{DiskMB: 7}}
		if err := Wake(host, want, false); err != nil {
			t.Fatal(err)
		}
		if got := <-chosen; got != want {
			t.Errorf("the guest made %+v, want %+v", got, want)
		}
		if after := time.Now().UnixNano(); clock < before || clock > after {
			t.Errorf("the clock is %d, outside %d to %d", clock, before, after)
		}
	}
	if len(seeds) != 2 {
		t.Error("two guests got the same seed")
	}
}

func TestWakeFailsIfTheGuestCannotReseed(t *testing.T) {
	host, guest := net.Pipe()
	go func() {
		defer guest.Close()
		_ = answerWake(guest, func([seedBytes]byte) error { return errors.New("no") }, nil, nil)
	}()
	if Wake(host, sandbox.Spec{}, false) == nil {
		t.Error("a guest with its siblings' entropy counts as awake")
	}
}
