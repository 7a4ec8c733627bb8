package dmutex

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/backdoor"
	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/logging"
	"github.com/godmutex/go-dmutex/internal/member"
)

// A Node is one member of a group. It is safe for concurrent use.
type Node struct {
	config Config
	origin time.Time // of the monotonic clock

	// running ends when the node has stopped.
	running  context.Context
	stop     context.CancelFunc
	stopOnce sync.Once

	status statusExchange
	log    logging.Backlog // of the member, which logs under mu

	// mu guards the rest, and the Holds of this node. Take it with lock, and give it up with unlock.
	mu      sync.Mutex
	member  *member.Member
	closing bool
	driver
}

// Join makes this process a member of a group, and returns when it can lock. A voter also waits until it votes, so a
// rolling restart may go on to the next one. Starting an embedded group afresh takes all voters and one Lease.
//
// The context bounds only the call. If it ends first, the error says what the node was waiting for.
func Join(ctx context.Context, cfg Config) (*Node, error) { return join(ctx, cfg, 1) }

func join(ctx context.Context, cfg Config, founders int) (*Node, error) {
	cfg, err := cfg.normalized()
	if err == nil && ctx.Err() != nil {
		err = fmt.Errorf("dmutex: join group %q: %w", cfg.Group, ctx.Err())
	}
	if err != nil {
		if cfg.Transport != nil {
			_ = cfg.Transport.Close() // err says more
		}
		return nil, err
	}

	n := start(cfg, founders)
	if err := n.awaitJoined(ctx); err != nil {
		// A moment to take its record back spares the next attempt a wait of one Lease.
		ctx, cancel := context.WithTimeout(context.Background(), min(cfg.Lease, 200*time.Millisecond))
		defer cancel()
		_ = n.Shutdown(ctx) // it holds nothing, and err says more
		return nil, err
	}
	return n, nil
}

func start(cfg Config, founders int) *Node {
	n := &Node{config: cfg, origin: time.Now()}
	n.running, n.stop = context.WithCancel(context.Background())
	n.timerAt = member.Never
	n.member = member.New(member.Config{
		Group: cfg.Group, Addr: cfg.addr(), Name: cfg.Name, Priority: cfg.Priority,
		Witness: cfg.Witness, Voters: cfg.Voters, Founders: founders,
		Engine: engine.Config{
			Algorithm: engine.Algorithm(cfg.Algorithm), Election: cfg.Election, Lease: cfg.Lease, NoCache: cfg.NoCache,
		},
		Rand: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), Logger: n.log.Detach(cfg.Logger),
	}, (*host)(n), n.now())
	cfg.Transport.Receive(n.receive)
	n.tick()
	return n
}

func (n *Node) awaitJoined(ctx context.Context) error {
	settled := func() bool { return n.member.Joined() || n.member.Refusal() != nil }
	for {
		// A healthy join takes under three leases. A longer one may have no deadline, and should not hang in silence.
		patience, cancel := context.WithTimeout(ctx, max(3*n.config.Lease, 10*time.Second))
		n.await(patience, settled)
		cancel()

		n.member.Check(n.lock())
		joined, refusal, obstacle := n.member.Joined(), n.member.Refusal(), n.member.Obstacle()
		n.unlock()
		switch {
		case joined:
			return nil
		case refusal != nil:
			return fmt.Errorf("join group %q: %w", n.config.Group, refusal)
		case ctx.Err() != nil:
			return fmt.Errorf("join group %q: %w: %w: %w", n.config.Group, ctx.Err(), ErrNoQuorum, obstacle)
		}
		n.config.Logger.Error("still joining", zap.Error(obstacle))
	}
}

// Addr returns the address of the node's transport.
func (n *Node) Addr() string { return n.config.Transport.Addr() }

// Err returns nil if the node can lock, ErrNoQuorum while it has no lease, and ErrClosed once Shutdown has begun.
// For a witness, nil means that the store works. It asks nobody, and so suits a readiness probe.
func (n *Node) Err() error {
	now := n.lock()
	defer n.unlock()
	switch {
	case n.closing:
		return ErrClosed
	case !n.member.Serving(now):
		return ErrNoQuorum
	}
	return nil
}

// noQuorum returns ErrNoQuorum with its cause. The caller has the lock.
func (n *Node) noQuorum() error { return fmt.Errorf("%w: %w", ErrNoQuorum, n.member.Obstacle()) }

func init() {
	backdoor.Expire = func(node any) {
		n := node.(*Node)
		n.member.Expire(n.lock(), errors.New("the lease was ended by dmutextest.Expire"))
		n.unlock()
	}
}
