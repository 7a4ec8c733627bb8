package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode/utf16"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// inert escapes whatever a terminal would act on, in the way of JSON, so that JSON stays valid.
func inert(line string) string {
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
	fmt.Fprintln(os.Stderr, "dmutex:", inert(fmt.Sprintf(format, args...)))
}

// logSink takes one log entry with each write.
type logSink struct{}

func (logSink) Write(entry []byte) (int, error) {
	say("%s", inFlagTerms(strings.TrimSuffix(string(entry), "\n")))
	return len(entry), nil
}

func newLogger(level zapcore.Level) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		TimeKey: "time", LevelKey: "level", MessageKey: "message", ConsoleSeparator: " ",
		EncodeTime: zapcore.ISO8601TimeEncoder, EncodeLevel: zapcore.LowercaseLevelEncoder,
		EncodeDuration: zapcore.StringDurationEncoder,
	})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(logSink{}), level))
}

// inFlagTerms rewords the library's advice, which names fields, for somebody who has flags.
var inFlagTerms = strings.NewReplacer(
	"set Secret or TLS, or else Insecure", "give --secret-file or --tls-cert, or else --insecure",
	"set Advertise", "set --advertise",
	"TCPConfig.Advertise", "--advertise",
	"TCPConfig.Secret", "the secret",
	"Config.Group", "--group",
	"Config.Voters", "--voters",
	"Config.Lease", "--lease",
	"Config.Algorithm", "--algorithm",
	"Config.Election", "--election",
	"Config.Name", "--name",
	"5 * time.Second", "5s",
	"as its Transport.Addr gives it", "as in its --advertise or --listen",
).Replace
