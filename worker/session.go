//go:build linux

package worker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/egress"
)

// hosted is one session.
type hosted struct {
	ss       *sessions
	ref      queue.SessionRef
	pool     *pool
	memoryMB int64
	seat     atomic.Pointer[queue.Seat]
	proxy    *egress.Proxy
	sandbox  liveSandbox
	// live is set from when the sandbox is there until closing begins.
	live    atomic.Bool
	closing sync.Once
	closed  chan struct{}

	mu    sync.Mutex
	info  schema.Session
	calls int
	used  time.Time
	alarm *time.Timer
}

func (h *hosted) Info() schema.Session {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.info
}

func (h *hosted) Extend(to schema.Lifetimes) schema.Session {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.used = time.Now()
	if to.IdleTimeoutMS > 0 {
		h.info.IdleTimeoutMS = to.IdleTimeoutMS
	}
	if to.LifetimeMS > 0 {
		h.info.ExpiresAt = h.used.Add(time.Duration(to.LifetimeMS) * time.Millisecond).UTC()
	}
	if h.alarm == nil {
		h.alarm = time.NewTimer(h.remaining())
	}
	h.alarm.Reset(h.remaining())
	return h.info
}

// remaining is how long the session lives at least.
func (h *hosted) remaining() time.Duration {
	idle := time.Duration(h.info.IdleTimeoutMS) * time.Millisecond
	if h.calls == 0 {
		idle -= time.Since(h.used)
	} else {
		idle = max(idle, 100*time.Millisecond)
	}
	return min(idle, time.Until(h.info.ExpiresAt))
}

func (h *hosted) Use() (session.Session, func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls++
	return h.sandbox, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.calls--
		h.used = time.Now()
	}
}

func (h *hosted) Delete() { h.close() }

// watch closes the session when its time is up, its sandbox dies or the worker stops.
func (h *hosted) watch() {
	defer h.close()
	for {
		select {
		case <-h.alarm.C:
			h.mu.Lock()
			remaining := h.remaining()
			h.alarm.Reset(remaining)
			h.mu.Unlock()
			if remaining > 0 {
				continue
			}
		case <-h.closed:
		case <-h.sandbox.Done():
			h.markLost()
		case <-h.ss.w.life.Done():
			h.markLost()
		}
		return
	}
}

func (h *hosted) markLost() {
	h.ss.mu.Lock()
	defer h.ss.mu.Unlock()
	if h.live.Load() {
		h.ss.lost[h.ref.ID] = time.Now()
	}
}

func (h *hosted) close() {
	h.closing.Do(func() {
		h.live.Store(false)
		w := h.ss.w
		if h.sandbox != nil {
			h.sandbox.Close()
		}
		if h.proxy != nil {
			h.proxy.Close()
		}
		h.seat.Load().Release()
		w.scheduler.releaseSession(h.memoryMB)
		h.ss.mu.Lock()
		delete(h.ss.all, h.ref.ID)
		h.ss.mu.Unlock()
		close(h.closed)
	})
}
