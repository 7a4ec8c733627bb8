package transport

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/logging"
)

// A refusal is a failure that waiting will not mend, unlike that of a peer which is merely down.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// isNetworkTrouble reports whether err came from a socket, rather than from what the peer said.
func isNetworkTrouble(err error) bool {
	var op *net.OpError
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.As(err, &op) && (op.Op == "read" || op.Op == "write")
}

// A reporter logs failures at a bounded rate: refusals as errors, and the rest as warnings.
type reporter struct {
	logger *zap.Logger
	start  time.Time

	mu                 sync.Mutex
	refusals, warnings logging.Limiter // apart, so that a flood of junk hides no refusal
}

func (r *reporter) report(event, peer string, err error) {
	level, limiter, key := zap.WarnLevel, &r.warnings, event+peer
	if errors.As(err, new(refusal)) {
		level, limiter, key = zap.ErrorLevel, &r.refusals, key+err.Error()
	}
	r.mu.Lock()
	allowed := limiter.Allow(time.Since(r.start), key)
	r.mu.Unlock()
	if allowed {
		r.logger.Log(level, event, zap.String("peer", peer), zap.Error(err))
	}
}
