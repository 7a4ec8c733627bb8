package dmutex

import (
	"log/slog"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/logging"
)

// Slog returns a Config.Logger that passes the logs on to logger, or to slog.Default() if that is nil. Levels and
// attributes carry over, and errors stay errors.
func Slog(logger *slog.Logger) *zap.Logger {
	if logger == nil {
		logger = slog.Default()
	}
	return logging.ToSlog(logger.Handler())
}
