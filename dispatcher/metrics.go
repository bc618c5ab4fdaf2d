package dispatcher

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

// meters holds the dispatcher's instruments. No label names a tenant.
type meters struct {
	refusals     metric.Int64Counter
	phases       metric.Float64Histogram
	labels       map[schema.Tier][3]metric.MeasurementOption
	registration metric.Registration
}

// tierGauges are read from the whole fleet when metrics are collected.
var tierGauges = []struct {
	name, help string
	value      func(schema.TierStatus) float64
}{
	{"backlog", "Jobs that wait for a worker.", func(t schema.TierStatus) float64 { return float64(t.Backlog) }},
	{"running", "Jobs that are running.", func(t schema.TierStatus) float64 { return float64(t.Running) }},
	{"slots", "Slots of workers that take jobs.", func(t schema.TierStatus) float64 { return float64(t.Slots) }},
	{"workers", "Live workers.", func(t schema.TierStatus) float64 { return float64(t.Workers) }},
	{"warm", "Sandboxes that wait for a job.", func(t schema.TierStatus) float64 { return float64(t.Warm) }},
	{"oldest_job_age_seconds", "Age of the oldest job that has not ended.", func(t schema.TierStatus) float64 { return float64(t.OldestJobMS) / 1000 }},
}

func newMeters(d *Dispatcher) (*meters, error) {
	meter := telemetry.Meter()
	m := &meters{labels: map[schema.Tier][3]metric.MeasurementOption{}}
	for _, tier := range schema.Tiers() {
		phase := func(name string) metric.MeasurementOption {
			return metric.WithAttributes(tierLabel(tier), attribute.String("phase", name))
		}
		m.labels[tier] = [3]metric.MeasurementOption{phase("queue"), phase("start"), phase("run")}
	}
	var failures [3]error
	m.refusals, failures[0] = meter.Int64Counter("sandfleet.refusals", metric.WithDescription("Calls that this dispatcher refused."))
	m.phases, failures[1] = meter.Float64Histogram("sandfleet.phase.duration", metric.WithUnit("s"),
		metric.WithDescription("Time in each phase, of the jobs that this dispatcher waited for."),
		metric.WithExplicitBucketBoundaries(.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300))
	m.registration, failures[2] = observeFleet(meter, d)
	return m, errors.Join(failures[:]...)
}

func observeFleet(meter metric.Meter, d *Dispatcher) (metric.Registration, error) {
	ended, err1 := meter.Int64ObservableCounter("sandfleet.executions", metric.WithDescription("Results stored."))
	sessions, err2 := meter.Int64ObservableGauge("sandfleet.sessions", metric.WithDescription("Running sessions."))
	stored, err3 := meter.Int64ObservableGauge("sandfleet.store_bytes", metric.WithDescription("Bytes that one replica of the queue takes."))
	paused, err4 := meter.Int64ObservableGauge("sandfleet.paused_sessions", metric.WithDescription("Sessions that are in the store alone."))
	acts, err5 := meter.Int64ObservableCounter("sandfleet.session_acts", metric.WithDescription("What was done to sessions and snapshots."))
	all, err := []metric.Observable{ended, sessions, stored, paused, acts}, errors.Join(err1, err2, err3, err4, err5)
	gauges := make([]metric.Float64ObservableGauge, len(tierGauges))
	for i, gauge := range tierGauges {
		gauges[i], err1 = meter.Float64ObservableGauge("sandfleet."+gauge.name, metric.WithDescription(gauge.help))
		all, err = append(all, gauges[i]), errors.Join(err, err1)
	}
	if err != nil {
		return nil, err
	}
	return meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		// While NATS is away the series are absent, which is truer than zero.
		fleet, err := d.fleet(ctx)
		if err != nil {
			return nil
		}
		var hosted int64
		for _, w := range fleet.Workers {
			hosted += int64(w.Sessions)
		}
		o.ObserveInt64(sessions, hosted)
		o.ObserveInt64(paused, int64(len(d.ledger.find(queue.SessionRecord.Asleep))))
		for key, count := range d.roster.actTotals() {
			o.ObserveInt64(acts, count, metric.WithAttributes(tierLabel(key.tier), attribute.String("act", key.act)))
		}
		o.ObserveInt64(stored, d.space.used())
		for _, status := range fleet.Tiers {
			for i, gauge := range tierGauges {
				o.ObserveFloat64(gauges[i], gauge.value(status), metric.WithAttributes(tierLabel(status.Tier)))
			}
			for verdict, count := range d.roster.totals(status.Tier) {
				o.ObserveInt64(ended, count, metric.WithAttributes(tierLabel(status.Tier), attribute.String("status", string(verdict))))
			}
		}
		return nil
	}, all...)
}

func tierLabel(tier schema.Tier) attribute.KeyValue { return attribute.String("tier", string(tier)) }

func (m *meters) refused(code schema.Code) {
	m.refusals.Add(context.Background(), 1, metric.WithAttributes(attribute.String("code", string(code))))
}

func (m *meters) timed(result schema.Result) {
	if labels, ok := m.labels[result.Tier]; ok && (result.Worker != "" || result.Timing.RunMS > 0) {
		for i, ms := range [3]float64{result.Timing.QueueMS, result.Timing.StartMS, result.Timing.RunMS} {
			m.phases.Record(context.Background(), ms/1000, labels[i])
		}
	}
}

func (m *meters) close() {
	if m != nil && m.registration != nil {
		_ = m.registration.Unregister()
	}
}
