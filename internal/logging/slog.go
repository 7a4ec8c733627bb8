package logging

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// ToSlog returns a logger that writes to a handler of package slog.
func ToSlog(handler slog.Handler) *zap.Logger { return zap.New(slogCore{handler}) }

type slogCore struct{ handler slog.Handler }

func (c slogCore) Enabled(level zapcore.Level) bool {
	return c.handler.Enabled(context.Background(), slogLevel(level))
}

func (c slogCore) With(fields []zapcore.Field) zapcore.Core {
	handler, attrs := c.convert(fields)
	return slogCore{handler.WithAttrs(attrs)}
}

func (c slogCore) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(e.Level) {
		return checked
	}
	return checked.AddCore(e, c)
}

func (c slogCore) Write(e zapcore.Entry, fields []zapcore.Field) error {
	handler, attrs := c.convert(fields)
	record := slog.NewRecord(e.Time, slogLevel(e.Level), e.Message, e.Caller.PC)
	record.AddAttrs(attrs...)
	return handler.Handle(context.Background(), record)
}

// Sync does nothing, because package slog has no such notion.
func (c slogCore) Sync() error { return nil }

// convert returns the fields after the last namespace as attributes, and a handler that has the rest.
func (c slogCore) convert(fields []zapcore.Field) (handler slog.Handler, attrs []slog.Attr) {
	handler = c.handler
	for _, field := range fields {
		switch field.Type {
		case zapcore.NamespaceType:
			handler, attrs = handler.WithAttrs(attrs).WithGroup(field.Key), nil
		case zapcore.ErrorType:
			attrs = append(attrs, slog.Any(field.Key, field.Interface))
		default:
			encoder := zapcore.NewMapObjectEncoder()
			field.AddTo(encoder)
			for _, key := range slices.Sorted(maps.Keys(encoder.Fields)) {
				attrs = append(attrs, slog.Any(key, encoder.Fields[key]))
			}
		}
	}
	return handler, attrs
}

func slogLevel(level zapcore.Level) slog.Level {
	switch {
	case level >= zapcore.ErrorLevel:
		return slog.LevelError
	case level == zapcore.WarnLevel:
		return slog.LevelWarn
	case level == zapcore.InfoLevel:
		return slog.LevelInfo
	}
	return slog.LevelDebug
}
