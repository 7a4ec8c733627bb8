package transport

import (
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/godmutex/go-dmutex/internal/logging"
)

// A reporter logs failures at a bounded rate: refusals as errors, and the rest as warnings. It never waits for the
// logger's sink, because Send and the readers of connections use it.
type reporter struct {
	start   time.Time
	backlog logging.Backlog

	mu                 sync.Mutex
	logger             *zap.Logger
	refusals, warnings logging.Limiter // separate, so that a flood of warnings hides no refusal
}

func (r *reporter) setLogger(logger *zap.Logger) {
	logger = r.backlog.Detach(logger)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.logger = logger
}

func (r *reporter) report(event, peer string, err error) {
	if isRefusal(err) {
		r.log(zap.ErrorLevel, &r.refusals, event+peer+err.Error(), event, peer, err)
	} else {
		r.log(zap.WarnLevel, &r.warnings, event+peer, event, peer, err)
	}
}

// inform logs a failure that a healthy group has too.
func (r *reporter) inform(event, peer string, err error) {
	r.log(zap.InfoLevel, &r.warnings, event+peer, event, peer, err)
}

func (r *reporter) log(level zapcore.Level, limiter *logging.Limiter, key, event, peer string, err error) {
	r.mu.Lock()
	logger, allowed := r.logger, limiter.Allow(time.Since(r.start), key)
	r.mu.Unlock()
	if allowed {
		logger.Log(level, event, zap.String("peer", peer), zap.Error(err))
	}
}
