package logging

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

func TestSlogGetsLevelsAndAttributes(t *testing.T) {
	var out strings.Builder
	var logged error
	logger := ToSlog(slog.NewTextHandler(&out, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if err, ok := a.Value.Any().(error); ok {
				logged = err
			}
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	})).With(zap.String("group", "shop"))

	cause := errors.New("no\nanswer")
	logger.Debug("is below the level")
	logger.Info("joined", zap.Int("members", 3), zap.Duration("took", time.Second), zap.Strings("voters", []string{"a", "b"}))
	logger.Warn("slow", zap.Error(nil), zap.Bool("again", true), zap.Namespace("store"), zap.Uint64("call", 7))
	logger.DPanic("failed", zap.Error(cause))

	require.Equal(t, `level=INFO msg=joined group=shop members=3 took=1s voters="[a b]"
level=WARN msg=slow group=shop again=true store.call=7
level=ERROR msg=failed group=shop error="no\nanswer"
`, out.String())
	require.Same(t, cause, logged)
}
