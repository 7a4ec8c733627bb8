// Package driver runs a passive member in real time. Package pacer makes its decisions, and this package adds the
// mutex, the timers and the goroutines.
//
// The driver has no event loop. Whichever goroutine brings an event, be it a caller's, the transport's or a timer's,
// takes the mutex, steps the member, and sees to what came out (event.go). Three rules protect the lease and the notice
// of its loss:
//
//  1. No code of the user's runs under the mutex: no Transport, Store, logger, callback or context.
//  2. Timers, Raft and the store's results take the mutex ahead of lock work, however much of that waits (mutex.go).
//  3. Whether a hold is valid is read, and its context is cancelled, without the mutex (lease.go). Only a
//     revocation cancels under it, because that frees the names in the same event (revoked.go).
package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/driver/pacer"
	"github.com/godmutex/go-dmutex/internal/logging"
	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/status"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/transport"
)

// The errors that package dmutex exports and documents.
var (
	ErrBusy     = errors.New("dmutex: the lock is in use")
	ErrLost     = errors.New("dmutex: the lock was lost")
	ErrClosed   = errors.New("dmutex: the node is closed")
	ErrNoQuorum = errors.New("dmutex: no quorum")
	ErrRevoked  = fmt.Errorf("%w: it was revoked", ErrLost)
	ErrNotHeld  = status.ErrNotHeld
)

// Config describes one process. The caller has checked it.
type Config struct {
	Member    member.Config // without Rand and Logger, which the driver supplies
	Transport transport.Transport
	Store     store.Store // nil with the embedded store
	Logger    *zap.Logger
	OnLost    func(name string, err error) // nil logs the loss
	OnEvent   func(context.Context, Event) // may be nil

	// SendNeverBlocks lets the goroutine that brings an event send its packets too, which saves waking another. Set it
	// only for this module's own transports.
	SendNeverBlocks bool
}

// A Driver is one running member. It is safe for concurrent use.
type Driver struct {
	config    Config
	durations timing.Lease // a client's changes once, under mu, before Join returns
	clock     clock
	status    *status.Exchange

	logger  *zap.Logger // never blocks
	backlog logging.Backlog

	listening chan struct{}   // closed when the transport has its handler
	draining  chan struct{}   // closed when Shutdown begins
	running   context.Context // ends when the member has stopped and its last packets are out
	stop      context.CancelCauseFunc
	closeOnce sync.Once
	closed    chan struct{} // closed when the transport's Close has returned closeErr
	closeErr  error

	revocations atomic.Uint64 // counted after the hold is displaced, and before its holder is told

	// mu guards the rest. Take it with beginEvent or beginUrgentEvent, and give it up with endEvent.
	mu      priorityMutex
	now     member.Time // of the latest event
	member  *member.Member
	pacer   *pacer.Pacer
	outbox  *pacer.Outbox
	alarm   alarm
	lease   *lease // nil until the member's present incarnation has been granted something
	closing bool
	watches []*watch
	limiter logging.Limiter

	isolations int // calls of Isolate that are not yet healed

	borrowing borrowing

	spareHolds  []*Hold
	spareWakers []chan struct{}
}

// Join starts a member, and returns when it can lock. If it fails, it closes the transport.
func Join(ctx context.Context, config Config) (*Driver, error) {
	d := newDriver(config)
	go d.listen()
	if err := d.awaitJoined(ctx); err != nil {
		// A moment to take its record back spares the next attempt a wait of one Lease.
		ctx, cancel := context.WithTimeout(context.Background(), d.durations.FailedJoinCleanUp())
		defer cancel()
		_ = d.Shutdown(ctx) // it holds nothing, and err says more
		return nil, fmt.Errorf("join group %q: %w", config.Member.Group, err)
	}
	return d, nil
}

func newDriver(config Config) *Driver {
	d := &Driver{
		config: config, durations: timing.Lease(cmp.Or(config.Member.Settings.Lease, member.ProvisionalLease)), clock: newClock(),
		outbox:    pacer.NewOutbox(!config.SendNeverBlocks),
		listening: make(chan struct{}), draining: make(chan struct{}), closed: make(chan struct{}),
	}
	d.alarm.ring = d.handleTimer
	d.borrowing.lender, _ = config.Transport.(transport.Lender)
	d.running, d.stop = context.WithCancelCause(context.Background())
	d.logger = d.backlog.Detach(config.Logger).With(d.logFields()...)
	d.status = status.NewExchange(d.running, status.Config{
		Group: config.Member.Group, Addr: config.Member.Addr, Lease: d.durations, Witness: config.Member.Witness,
	}, (*statusHost)(d))

	config.Member.Rand, config.Member.Logger = rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), d.logger
	d.member = member.New(config.Member, (*memberHost)(d), d.clock.now())
	d.pacer = pacer.New(d.member, d.durations)
	return d
}

func (d *Driver) logFields() []zap.Field {
	return []zap.Field{zap.String("group", d.config.Member.Group), zap.String("addr", d.config.Member.Addr)}
}

func (d *Driver) awaitJoined(ctx context.Context) error {
	select {
	case <-d.listening:
	case <-ctx.Done():
		return fmt.Errorf("%w: the transport's Receive has not returned", ctx.Err())
	}
	if d.isClient() {
		if err := d.awaitWelcome(ctx); err != nil {
			return err
		}
	}
	settled := func() bool { return d.member.Joined() || d.member.Refusal() != nil }
	for {
		// A healthy join takes under three leases. A longer one may have no deadline, and should not hang in silence.
		patience, cancel := context.WithTimeout(ctx, d.durations.JoinPatience())
		d.await(patience.Done(), settled)
		cancel()

		d.member.Check(d.beginEvent())
		joined, refusal := d.member.Joined(), d.member.Refusal()
		d.endEvent()
		switch {
		case joined:
			return nil
		case refusal != nil:
			return refusal
		case ctx.Err() != nil:
			return fmt.Errorf("%w: %w: %w", ctx.Err(), ErrNoQuorum, d.explain(d.obstacle()))
		}
		d.logger.Error("still joining", zap.Error(d.explain(d.obstacle())))
	}
}

// Logger returns a logger that never blocks.
func (d *Driver) Logger() *zap.Logger { return d.logger }

// Err returns ErrClosed once Shutdown has begun, ErrNoQuorum while the member is not serving, and otherwise nil.
func (d *Driver) Err() error {
	now := d.beginEvent()
	defer d.endEvent()
	switch {
	case d.closing:
		return ErrClosed
	case !d.member.Serving(now):
		return ErrNoQuorum
	}
	return nil
}

// Inspect calls read under the mutex, with a member that has checked its lease. read must be quick.
func (d *Driver) Inspect(read func(*member.Member, member.Time)) {
	now := d.beginEvent()
	defer d.endEvent()
	d.member.Check(now)
	read(d.member, now)
}

// LongestEvent returns the longest time for which the mutex has been held since the last call. The first call starts
// the measuring, which until then costs nothing.
func (d *Driver) LongestEvent() time.Duration { return d.mu.takeLongestHold() }
