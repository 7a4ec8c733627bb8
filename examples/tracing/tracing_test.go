package tracing_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/dmutextest"
	"github.com/godmutex/go-dmutex/examples/tracing"
)

func TestWaitsAndHoldsAreChildrenOfTheCallersSpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := tracetest.NewSpanRecorder()
		tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("test")
		nodes, err := dmutex.Local(1, dmutex.Config{OnEvent: tracing.Spans(tracer), Logger: zap.NewNop()})
		require.NoError(t, err)
		node := nodes[0]
		defer node.Close()

		began := time.Now()
		ctx, request := tracer.Start(t.Context(), "request")
		first, err := node.Acquire(ctx, "invoices")
		require.NoError(t, err)
		_, err = node.Acquire(ctx, "invoices", dmutex.MaxWait(time.Second))
		require.ErrorIs(t, err, dmutex.ErrBusy)
		time.Sleep(2 * time.Second)
		require.NoError(t, first.Release())
		require.ErrorIs(t, node.Do(ctx, "invoices", func(context.Context, dmutex.Token) error {
			time.Sleep(time.Minute)
			dmutextest.Expire(node)
			return nil
		}), dmutex.ErrLost)

		var spans []string
		for _, span := range recorder.Ended() {
			require.Equal(t, request.SpanContext(), span.Parent())
			attributes := attribute.NewSet(span.Attributes()...)
			lock, _ := attributes.Value("dmutex.lock")
			outcome, _ := attributes.Value("dmutex.outcome")
			spans = append(spans, fmt.Sprintln(span.Name(), lock.AsString(), outcome.AsString(),
				span.StartTime().Sub(began), span.EndTime().Sub(began), span.Status().Code))
		}
		require.Equal(t, `dmutex.wait invoices granted 0s 0s Unset
dmutex.wait invoices refused 0s 1s Unset
dmutex.hold invoices released 0s 3s Unset
dmutex.wait invoices granted 3s 3s Unset
dmutex.hold invoices released 3s 1m3s Error
`, strings.Join(spans, ""))
		require.Contains(t, recorder.Ended()[0].Attributes(), attribute.String("dmutex.token", fmt.Sprint(first.Token())))
	})
}

func TestTheDocsShowThisRecipe(t *testing.T) {
	source, err := os.ReadFile("tracing.go")
	require.NoError(t, err)
	page, err := os.ReadFile("../../docs/monitoring.md")
	require.NoError(t, err)
	_, recipe, found := strings.Cut(string(source), "\n)\n\n")
	require.True(t, found)
	require.Contains(t, string(page), recipe)
}
