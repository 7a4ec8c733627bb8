//go:build unix

package chaos

import (
	"bytes"
	"encoding/json"
	"os"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// openLog opens for appending the one file that a group's members and the harness share.
func openLog(path, name string) (log *zap.Logger, closeLog func(), err error) {
	file, closeLog, err := zap.Open(path)
	if err != nil {
		return nil, nil, err
	}
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime = func(_ time.Time, out zapcore.PrimitiveArrayEncoder) { out.AppendString(Now().String()) }
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(format), file, zap.DebugLevel)).Named(name), closeLog, nil
}

// quiet drops debug lines, and all but the first few lines of each kind in a second.
func quiet(log *zap.Logger) *zap.Logger {
	return log.WithOptions(zap.IncreaseLevel(zap.InfoLevel), zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, time.Second, 20, 0)
	}))
}

type logEntry struct {
	Level, Msg string
	Leader     string
	Term       uint64
	line       string
}

func readLog(path string) ([]logEntry, error) {
	log, err := os.ReadFile(path)
	var entries []logEntry
	for line := range bytes.Lines(log) {
		entry := logEntry{line: string(line)}
		if json.Unmarshal(line, &entry) == nil { // or else it is still being written
			entries = append(entries, entry)
		}
	}
	return entries, err
}

// alarming reports an error that no fault should cause, such as a panic in Raft, which the library survives.
func (e logEntry) alarming() bool { return e.Level == "error" && e.Msg != "still joining" }
