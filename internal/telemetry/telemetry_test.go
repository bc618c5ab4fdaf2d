package telemetry

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hashicorp/go-hclog"
	collector "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/protobuf/proto"
)

// pushedInstance starts telemetry, and returns the service.instance.id that a collector gets with its metrics.
func pushedInstance(t *testing.T) (id string) {
	otlp := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var export collector.ExportMetricsServiceRequest
		if body, _ := io.ReadAll(r.Body); proto.Unmarshal(body, &export) != nil || len(export.ResourceMetrics) != 1 {
			t.Errorf("the collector got %q", body)
			return
		}
		for _, attribute := range export.ResourceMetrics[0].Resource.Attributes {
			if attribute.Key == "service.instance.id" {
				id = attribute.Value.GetStringValue()
			}
		}
	}))
	defer otlp.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", otlp.URL)
	started, err := Start(t.Context(), "sandfleet-dispatcher", hclog.NewNullLogger())
	if err != nil {
		t.Fatal(err)
	}
	counter, _ := Meter().Int64Counter("count")
	counter.Add(t.Context(), 1)
	if err := started.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	return id
}

func TestEachProcessPushesSeriesOfItsOwn(t *testing.T) {
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "")
	if one, other := pushedInstance(t), pushedInstance(t); one == "" || one == other {
		t.Errorf("the instances are %q and %q", one, other)
	}
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "service.instance.id=chosen")
	if got := pushedInstance(t); got != "chosen" {
		t.Errorf("the operator's instance became %q", got)
	}
}
