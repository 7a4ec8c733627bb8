//go:build unix && !released

package chaos

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/transport"
)

// gaveUpJoining is what a client logs before it tries again. Unlike a member's Join, a client's fails if nobody answers,
// which faults can bring about.
const gaveUpJoining = "the client gave up joining"

func init() {
	joinAsClient = func(ctx context.Context, m *member, cfg dmutex.Config, tcpConfig transport.TCPConfig) (_ *dmutex.Node, err error) {
		cfg.Via, tcpConfig.Advertise = []string{m.Via}, ""
		for {
			if cfg.Transport, err = transport.DialTCP(tcpConfig); err != nil {
				return nil, err
			}
			node, err := dmutex.Join(ctx, cfg)
			if !errors.Is(err, dmutex.ErrNoQuorum) || ctx.Err() != nil {
				return node, err
			}
			m.log.Warn(gaveUpJoining, zap.Error(err))
		}
	}
}
