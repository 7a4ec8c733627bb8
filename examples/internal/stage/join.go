package stage

import (
	"context"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/transport"
)

// Lease is short, so that the examples are: a new group takes one Lease to start, and a dead holder's locks take about
// one to come free. The default of 5 s rides out longer pauses.
const Lease = time.Second

// join is the one part of this package that a real program needs too.
func join(ctx context.Context, p part) (*dmutex.Node, error) {
	tcp, err := transport.ListenTCP(p.Addr, transport.TCPConfig{}) // between machines, set Secret or TLS
	if err != nil {
		return nil, err
	}
	return dmutex.Join(ctx, dmutex.Config{
		Group:     "example",
		Transport: tcp,
		Voters:    p.Voters,
		Witness:   p.Witness,
		Algorithm: p.Algorithm,
		Name:      p.Name,
		Info:      p.Info,
		Lease:     Lease,
		NoCache:   true,                   // so that each lock costs the messages that the textbook says
		OnLost:    func(string, error) {}, // the examples put a loss in their timeline, and not in a log
	})
}
