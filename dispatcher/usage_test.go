package dispatcher

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

func TestAForgedBillTakesNothingFromAnotherTiers(t *testing.T) {
	b, today := bills{byName: map[billName]queue.Bill{}}, dayOf(time.Now())
	bill := func(name string, day time.Time, used schema.Consumption) queue.Bill {
		return queue.Bill{Name: name, Day: day, Version: 1, Tenants: map[string]schema.Consumption{"a": used}}
	}
	honest := schema.Consumption{Executions: 3, CPUMS: 40}
	b.note(schema.TierMicroVM, bill("honest", today, honest))
	b.note(schema.TierProcess,
		bill("less", today, schema.Consumption{CPUMS: -40}), bill("fewer", today, schema.Consumption{Executions: -3}),
		bill("wraps", today, schema.Consumption{Executions: math.MaxInt64}), bill("endless", today, schema.Consumption{SessionMS: math.MaxFloat64}),
		bill("lasting", today.AddDate(1, 0, 0), honest))
	if got := b.sum(today, today.AddDate(2, 0, 0))["a"]; got != honest {
		t.Errorf("the sum is %+v", got)
	}
}

func TestAnyTimesDayCanBeWritten(t *testing.T) {
	for _, year := range []int{-1, 2030, 10000} {
		if _, err := json.Marshal(dayOf(time.Date(year, 1, 1, 12, 0, 0, 0, time.UTC))); err != nil {
			t.Error(err)
		}
	}
}

func TestAWorkerSpeaksOnlyForItsTier(t *testing.T) {
	for name, forge := range map[string]func(*schema.Execution){
		"":       func(*schema.Execution) {},
		"id":     func(e *schema.Execution) { e.ID = queue.NewJobID(schema.TierMicroVM, "a", "") },
		"tier":   func(e *schema.Execution) { e.Tier = schema.TierMicroVM },
		"tenant": func(e *schema.Execution) { e.Tenant = "*" },
		"time":   func(e *schema.Execution) { e.StartedAt = time.Now().In(time.FixedZone("", 24*3600)) },
	} {
		e := schema.Execution{ID: queue.NewJobID(schema.TierProcess, "a", "key"), Tier: schema.TierProcess, Tenant: "a", CreatedAt: time.Now().UTC()}
		if forge(&e); credible(e, schema.TierProcess) != (name == "") {
			t.Errorf("forging %q gives the wrong answer", name)
		}
	}
}
