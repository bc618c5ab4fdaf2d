package e2bapi

import (
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// keepAliveEvery stays under the minute after which proxies tend to close a
// silent stream.
const keepAliveEvery = 45 * time.Second

// relay returns what call returns. Until then it passes the call's events to
// send and calls tick at every interval, both on the caller's goroutine.
func relay[T any](call func(emit func(schema.Event)) (T, error), send func(schema.Event), interval time.Duration, tick func()) (value T, err error) {
	events, done := make(chan schema.Event), make(chan struct{})
	go func() {
		defer close(done)
		value, err = call(func(event schema.Event) {
			select {
			case events <- event:
			case <-done:
			}
		})
	}()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case event := <-events:
			send(event)
		case <-ticker.C:
			tick()
		case <-done:
			return value, err
		}
	}
}
