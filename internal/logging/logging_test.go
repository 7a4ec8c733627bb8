package logging

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"
)

func TestAGivenLoggerIsKept(t *testing.T) {
	logger := zap.NewNop()
	require.Same(t, logger, OrDefault(logger))
}

func TestTheDefaultLogsOnlyErrors(t *testing.T) {
	require.Equal(t, zap.ErrorLevel, OrDefault(nil).Level())
}

func TestUsersTextStaysText(t *testing.T) {
	const name = "naïve\r\n\x1b[2J\u009b2J\x7f\u202e\U000e0001\""
	var out strings.Builder
	errorsTo(&out).Error(name, zap.String("lock", name))

	line, ended := strings.CutSuffix(out.String(), "\n")
	require.True(t, ended)
	require.False(t, strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }), "%q", line)
	require.Contains(t, line, "naïve")
	var entry struct{ Msg, Lock string }
	require.NoError(t, json.Unmarshal([]byte(line), &entry))
	require.Equal(t, name, entry.Msg)
	require.Equal(t, name, entry.Lock)
}

func TestAKeyIsAllowedOncePerPeriod(t *testing.T) {
	var l Limiter
	require.True(t, l.Allow(0, "a"))
	require.True(t, l.Allow(time.Second, "b"))
	require.False(t, l.Allow(quietPeriod-1, "a"))
	require.True(t, l.Allow(quietPeriod, "a"))
	require.False(t, l.Allow(quietPeriod, "b"))
}

func TestEverNewKeysAreBoundedInRateAndMemory(t *testing.T) {
	var l Limiter
	allowed := 0
	for now := time.Duration(0); now < 3*quietPeriod; now += time.Millisecond {
		if l.Allow(now, strconv.Itoa(int(now.Milliseconds()))) {
			allowed++
		}
	}
	require.Equal(t, 3*maxKeys, allowed)
	require.Len(t, l.recent, maxKeys)
}

func TestADetachedLoggerKeepsOrderAndCountsWhatABlockedSinkCosts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		unblock := make(chan struct{})
		var backlog Backlog
		logger := backlog.Detach(zap.New(core, zap.Hooks(func(zapcore.Entry) error {
			<-unblock
			return nil
		}))).With(zap.String("node", "a"))

		logger.Debug("is below the level")
		logger.Info("blocks")
		synctest.Wait()
		for i := range maxBacklog + 3 {
			logger.Info("waits", zap.Int("i", i))
		}
		close(unblock)
		backlog.Flush(t.Context())

		require.Equal(t, 1+maxBacklog, logs.Len())
		require.Equal(t, map[string]any{"node": "a", "i": int64(maxBacklog - 1), "droppedAfterThis": int64(3)},
			logs.All()[maxBacklog].ContextMap())
	})
}
