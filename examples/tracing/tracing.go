// Package tracing is a recipe, to be copied, that turns a node's events into OpenTelemetry spans. It is a module of its
// own so that the library does not depend on OpenTelemetry.
package tracing

import (
	"context"
	"errors"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/godmutex/go-dmutex/dmutex"
)

// Spans returns a Config.OnEvent that records each wait and each hold as a child of the caller's span.
func Spans(tracer trace.Tracer) func(context.Context, dmutex.Event) {
	return func(ctx context.Context, e dmutex.Event) {
		name := "dmutex.wait"
		if e.Kind == dmutex.Released {
			name = "dmutex.hold"
		}
		_, span := tracer.Start(ctx, name, trace.WithTimestamp(e.Start), trace.WithAttributes(
			attribute.String("dmutex.lock", e.Name),
			attribute.Bool("dmutex.shared", e.Shared),
			attribute.String("dmutex.outcome", e.Kind.String()),
			attribute.String("dmutex.token", strconv.FormatInt(int64(e.Token), 10)), // viewers round so large a number
		))
		if e.Err != nil && !errors.Is(e.Err, dmutex.ErrBusy) { // a try that finds the lock in use has worked
			span.SetStatus(codes.Error, e.Err.Error())
		}
		span.End(trace.WithTimestamp(e.Start.Add(e.Duration)))
	}
}
