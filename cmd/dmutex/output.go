package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"go.uber.org/zap"
	"go.uber.org/zap/buffer"
	"go.uber.org/zap/zapcore"

	"github.com/godmutex/go-dmutex/internal/setting"
)

const linePrefix = "dmutex: "

// escapeControls escapes every character that a terminal might act on. It uses JSON's notation, so JSON stays valid.
func escapeControls(line string) string {
	var b strings.Builder
	for _, r := range line {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else if high, low := utf16.EncodeRune(r); r > 0xffff {
			fmt.Fprintf(&b, `\u%04x\u%04x`, high, low)
		} else {
			fmt.Fprintf(&b, `\u%04x`, r)
		}
	}
	return b.String()
}

// say writes one line to standard error.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, linePrefix+escapeControls(fmt.Sprintf(format, args...)))
}

// describe returns an error's text for say. It names flags where the library would name fields, and does not repeat the
// prefix that say writes.
func describe(err error) string { return strings.TrimPrefix(setting.ForCommand(err), linePrefix) }

// A logSink writes each log entry as one line, whatever names are in it.
type logSink struct{}

func (logSink) Write(entry []byte) (int, error) {
	say("%s", strings.TrimSuffix(string(entry), "\n"))
	return len(entry), nil
}

func newLogger(level zapcore.Level) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		TimeKey: "time", LevelKey: "level", MessageKey: "message", ConsoleSeparator: " ",
		EncodeTime: zapcore.ISO8601TimeEncoder, EncodeLevel: zapcore.LowercaseLevelEncoder,
		EncodeDuration: zapcore.StringDurationEncoder,
	})
	return zap.New(zapcore.NewCore(commandEncoder{encoder}, zapcore.AddSync(logSink{}), level))
}

// A commandEncoder logs errors in the command's wording.
type commandEncoder struct{ zapcore.Encoder }

func (e commandEncoder) Clone() zapcore.Encoder { return commandEncoder{e.Encoder.Clone()} }

func (e commandEncoder) EncodeEntry(entry zapcore.Entry, fields []zapcore.Field) (*buffer.Buffer, error) {
	fields = slices.Clone(fields)
	for i, field := range fields {
		if err, ok := field.Interface.(error); ok {
			fields[i] = zap.String(field.Key, describe(err))
		}
	}
	return e.Encoder.EncodeEntry(entry, fields)
}
