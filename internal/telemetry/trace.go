package telemetry

import (
	"context"
	"crypto/rand"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/sandfleet/sandfleet/internal/wire"
)

var (
	tracer = otel.Tracer(scope)
	// noProvider is the global one until Start installs another.
	noProvider = otel.GetTracerProvider()
)

// Span starts a span. Even where none is recorded the context then has a trace,
// so that every result and audit record has a trace id.
func Span(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	span := trace.SpanFromContext(ctx)
	if span.IsRecording() || otel.GetTracerProvider() != noProvider {
		ctx, span = tracer.Start(ctx, name, options...)
	}
	if !span.SpanContext().IsValid() {
		var ids trace.SpanContextConfig
		rand.Read(ids.TraceID[:])
		rand.Read(ids.SpanID[:])
		ctx = trace.ContextWithSpanContext(ctx, trace.NewSpanContext(ids))
	}
	return ctx, span
}

// End ends a span. Of an error it keeps the code alone, since the message may
// quote a request.
func End(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, string(wire.Refusal(err).Code))
	}
	span.End()
}

// Label sets attributes from pairs of a name and a value.
func Label(span trace.Span, pairs ...string) {
	for i := 0; span.IsRecording() && i+1 < len(pairs); i += 2 {
		span.SetAttributes(attribute.String("sandfleet."+pairs[i], pairs[i+1]))
	}
}

// Continue returns ctx within the trace that wire.TraceHeaders described.
func Continue(ctx context.Context, headers map[string]string) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier(headers))
}

// TraceID returns the id of the trace that ctx is in, or "".
func TraceID(ctx context.Context) string {
	if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
		return span.TraceID().String()
	}
	return ""
}
