// Package logging holds the default logger, and a limiter for failures that repeat.
package logging

import (
	"fmt"
	"io"
	"os"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// OrDefault returns logger, or if that is nil one that writes errors to standard error and nothing else. Each entry is
// one line of JSON, in which whatever a terminal would act on is escaped.
func OrDefault(logger *zap.Logger) *zap.Logger {
	if logger != nil {
		return logger
	}
	return errorsTo(os.Stderr)
}

func errorsTo(w io.Writer) *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime = zapcore.ISO8601TimeEncoder
	format.EncodeDuration = zapcore.StringDurationEncoder
	sink := zapcore.Lock(zapcore.AddSync(escaper{w}))
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(format), sink, zap.ErrorLevel)).Named("dmutex")
}

// An escaper takes whole lines of JSON and escapes the unprintable characters that JSON allows, such as the one-rune
// form of ESC [ and the marks that reverse text.
type escaper struct{ w io.Writer }

func (e escaper) Write(line []byte) (int, error) {
	escaped := make([]byte, 0, len(line))
	for _, r := range string(line) {
		if r == '\n' || unicode.IsPrint(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	if _, err := e.w.Write(escaped); err != nil {
		return 0, err
	}
	return len(line), nil
}
