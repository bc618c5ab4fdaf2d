// Package telemetry sets up traces and metrics under the standard OTEL_*
// variables, and writes the audit log. Code and output go into none of them.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/sandfleet/sandfleet/internal/version"
)

const scope = "github.com/sandfleet/sandfleet"

// Telemetry is a process's exporters.
type Telemetry struct {
	// Metrics serves them in Prometheus's format.
	Metrics http.Handler
	closers []func(context.Context) error
}

// Start installs the global providers. Nothing is sent anywhere, and no span is
// recorded, unless the environment names an endpoint or an exporter.
func Start(ctx context.Context, service string, log hclog.Logger) (*Telemetry, error) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("telemetry failed", "error", err) }))
	origin, err := resource.New(ctx, resource.WithHost(), resource.WithProcessPID(),
		resource.WithAttributes(attribute.String("service.name", service), attribute.String("service.version", version.String()),
			// Prometheus tells the series of two processes apart by this alone.
			attribute.String("service.instance.id", uuid.NewString())),
		resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("read OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	t := &Telemetry{}
	if wanted("TRACES") {
		exporter, err := autoexport.NewSpanExporter(ctx)
		if err != nil {
			return nil, fmt.Errorf("export traces: %w", err)
		}
		provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(origin))
		otel.SetTracerProvider(provider)
		t.closers = append(t.closers, provider.Shutdown)
	}
	return t, t.startMetrics(ctx, origin)
}

func (t *Telemetry) startMetrics(ctx context.Context, origin *resource.Resource) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scraped, err := otelprom.New(otelprom.WithRegisterer(registry), otelprom.WithoutScopeInfo(), otelprom.WithoutTargetInfo())
	if err != nil {
		return err
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(origin), sdkmetric.WithReader(scraped)}
	if wanted("METRICS") {
		pushed, err := autoexport.NewMetricReader(ctx)
		if err != nil {
			return fmt.Errorf("export metrics: %w", err)
		}
		options = append(options, sdkmetric.WithReader(pushed))
	}
	provider := sdkmetric.NewMeterProvider(options...)
	otel.SetMeterProvider(provider)
	t.closers = append(t.closers, provider.Shutdown)
	t.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return nil
}

func wanted(signal string) bool {
	return os.Getenv("OTEL_SDK_DISABLED") != "true" &&
		os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT")+os.Getenv("OTEL_"+signal+"_EXPORTER") != ""
}

// Close sends what is still buffered.
func (t *Telemetry) Close(ctx context.Context) (err error) {
	for _, closer := range t.closers {
		err = errors.Join(err, closer(ctx))
	}
	return err
}

// Meter makes Sandfleet's instruments.
func Meter() metric.Meter { return otel.Meter(scope) }
