//go:build linux

package worker

import (
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
)

// keepAuditing records what a session's network is asked for while no cell is there to record it:
// by its commands, and by whatever its cells have left running.
func (h *hosted) keepAuditing() {
	for queue.Sleep(h.life, queue.Heartbeat) {
		if !h.gate.hasCells() {
			h.auditNetwork(h.box.Load())
		}
	}
}

func (h *hosted) auditNetwork(b *box) {
	if b == nil || b.proxy == nil {
		return
	}
	if report := b.proxy.TakeReport(); len(report.Contacted)+len(report.Refused) > 0 {
		h.act(telemetry.ActNetwork, "network", h.Info().Network, "contacted", append([]string{}, report.Contacted...), "refused", append([]string{}, report.Refused...))
	}
}
