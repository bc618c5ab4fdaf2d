package microvm

import (
	"bytes"
	"errors"
	"sync"
)

const (
	consoleBytes = 256 << 10
	tailBytes    = 2 << 10
)

// console keeps what a VMM and its guest print, up to a cap. Past the cap it
// fails, which closes the pipe, so a guest that floods it costs the worker nothing.
type console struct {
	mu      sync.Mutex
	text    []byte
	changed chan struct{}
}

func newConsole() *console { return &console{changed: make(chan struct{}, 1)} }

func (c *console) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.text)+len(data) > consoleBytes {
		return 0, errors.New("the console is full")
	}
	c.text = append(c.text, data...)
	select {
	case c.changed <- struct{}{}:
	default:
	}
	return len(data), nil
}

// find says whether text was printed, and returns a channel that tells one
// waiter when to ask again.
func (c *console) find(text string) (bool, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return bytes.Contains(c.text, []byte(text)), c.changed
}

func (c *console) tail() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(bytes.TrimSpace(c.text[max(0, len(c.text)-tailBytes):]))
}
