package vminit

import (
	"errors"
	"net"
	"testing"
	"time"
)

func TestWakeBringsNewEntropyAndTheTime(t *testing.T) {
	seeds := map[[seedBytes]byte]bool{}
	for _, template := range templates {
		host, guest := net.Pipe()
		var clock int64
		chosen := make(chan string)
		go func() {
			got, _ := answerWake(guest,
				func(seed [seedBytes]byte) error { seeds[seed] = true; return nil },
				func(nanos int64) error { clock = nanos; return nil })
			chosen <- string(got)
		}()
		before := time.Now().UnixNano()
		if err := Wake(host, template); err != nil {
			t.Fatal(err)
		}
		if got := <-chosen; got != string(template) {
			t.Errorf("the guest chose %s, want %s", got, template)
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
		_, _ = answerWake(guest, func([seedBytes]byte) error { return errors.New("no") }, nil)
	}()
	if Wake(host, templates[0]) == nil {
		t.Error("a guest with its siblings' entropy counts as awake")
	}
}
