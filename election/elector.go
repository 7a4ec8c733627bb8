package election

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/logging"
	"github.com/godmutex/go-dmutex/internal/wire"
	"github.com/godmutex/go-dmutex/transport"
)

// ticksPerTimeout is how many heartbeats in a row must be lost before a live peer counts as crashed.
const ticksPerTimeout = 10

// An Elector keeps track of the coordinator among a fixed list of peers. It is safe for concurrent use.
//
// It takes silence for a crash, so a partition can yield two coordinators: see the package's documentation.
type Elector struct {
	roster    roster
	transport transport.Transport
	timeout   time.Duration
	logger    *zap.Logger // never blocks, since it is used under mu
	backlog   logging.Backlog
	started   time.Time
	changes   chan string
	stop      chan struct{}
	ticking   sync.WaitGroup
	close     func() error

	mu        sync.Mutex
	machine   *Machine
	contacts  []contact // by position
	published int       // the last coordinator sent on changes, or nobody
	closed    bool
	writer    *wire.Writer
	reader    *wire.Reader
	limiter   logging.Limiter
}

// A contact is what is known of a peer, as times since the start: at first everyone counts as up.
//
// A peer is up only while messages pass both ways. Otherwise a ring whose first peer hears its successor, but is not
// heard by it, would send every roll call into the void.
type contact struct {
	heard  time.Duration // its last message
	mutual time.Duration // its last message that said that it hears this peer
}

// Start begins to take part in elections, and returns at once.
func Start(cfg Config) (*Elector, error) {
	if err := cfg.check(); err != nil {
		if cfg.Transport != nil {
			err = errors.Join(err, cfg.Transport.Close())
		}
		return nil, fmt.Errorf("election: %w", err)
	}
	e := &Elector{
		roster:    cfg.roster(),
		transport: cfg.Transport,
		timeout:   cmp.Or(cfg.Timeout, defaultTimeout),
		started:   time.Now(),
		changes:   make(chan string, 1),
		stop:      make(chan struct{}),
		contacts:  make([]contact, len(cfg.Peers)),
		published: nobody,
		writer:    wire.NewWriter(),
		reader:    wire.NewReader(nil),
	}
	e.logger = e.backlog.Detach(logging.OrDefault(cfg.Logger))
	e.close = sync.OnceValue(e.shutDown)
	e.machine = NewMachine(cfg.Algorithm, e.roster.peers, e.roster.self, e.send)
	e.transport.Receive(e.receive)
	e.tick()
	e.ticking.Go(e.keepTicking)
	return e, nil
}

// Coordinator returns the coordinator's address as it is written in Config.Peers. There is none while an election is
// under way, and after Close.
func (e *Elector) Coordinator() (addr string, ok bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	peer, ok := e.machine.Coordinator()
	if !ok || e.closed {
		return "", false
	}
	return e.roster.written[peer], true
}

// Changes returns a channel with the address of each new coordinator. A slow reader misses only older ones. Every call
// returns the same channel, and Close closes it.
func (e *Elector) Changes() <-chan string { return e.changes }

// Close stops the elector and closes its transport. The others notice after Timeout. It is safe to repeat.
func (e *Elector) Close() error { return e.close() }

func (e *Elector) shutDown() error {
	close(e.stop)
	e.ticking.Wait()
	e.mu.Lock()
	e.closed = true
	close(e.changes)
	e.mu.Unlock()
	e.backlog.FlushBriefly()
	return e.transport.Close()
}

func (e *Elector) keepTicking() {
	ticker := time.NewTicker(e.timeout / ticksPerTimeout)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			e.tick()
		case <-e.stop:
			return
		}
	}
}

// tick sends heartbeats, and holds an election if there is no coordinator. That also makes up for any lost message.
func (e *Elector) tick() {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Since(e.started)
	for peer, contact := range e.contacts {
		if peer != e.roster.self {
			e.machine.SetDown(peer, now-contact.mutual >= e.timeout)
			e.send(peer, nil)
		}
	}
	if _, ok := e.machine.Coordinator(); !ok {
		e.machine.Start()
	}
	e.publish()
}

// send wraps a message of the machine. Without one it is a heartbeat.
//
// It also names the coordinator, for those whom an election's result has missed. With the link from 1 to 2 cut, the
// result would skip 2 however often 2 started an election.
func (e *Elector) send(to int, msg []byte) {
	coordinator, _ := e.machine.Coordinator()
	e.writer.Reset()
	e.writer.Uint(e.roster.fingerprint)
	e.writer.Bool(time.Since(e.started)-e.contacts[to].heard < e.timeout)
	e.writer.Int(int64(coordinator))
	e.writer.Bytes(msg)
	e.transport.Send(e.roster.written[to], e.writer.Record())
}

func (e *Elector) receive(from string, envelope []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return
	}
	now := time.Since(e.started)
	if err := e.handle(now, from, envelope); err != nil && e.limiter.Allow(now, from) {
		e.logger.Error("ignoring an election message", zap.String("from", from), zap.Error(err))
	}
	e.publish()
}

func (e *Elector) handle(now time.Duration, from string, envelope []byte) error {
	peer, ok := e.roster.position[canonical(from)]
	if !ok || peer == e.roster.self {
		return errors.New("the sender is not another of Config.Peers")
	}
	e.reader.Reset(envelope)
	defer e.reader.Reset(nil)
	fingerprint, hearsThisPeer, coordinator, msg := e.reader.Uint(), e.reader.Bool(), e.reader.Int(), e.reader.Bytes()
	if err := e.reader.Err(); err != nil {
		return err
	}
	if fingerprint != e.roster.fingerprint {
		return errors.New("the sender has another Config.Peers or Config.Algorithm: give every peer the same")
	}
	e.contacts[peer].heard = now
	if hearsThisPeer {
		e.contacts[peer].mutual = now
		e.machine.SetDown(peer, false)
	}
	if coordinator == int64(e.machine.favourite) {
		e.machine.learnWinner(e.machine.favourite)
	}
	if len(msg) == 0 {
		return nil
	}
	return e.machine.Receive(peer, msg)
}

func (e *Elector) publish() {
	peer, ok := e.machine.Coordinator()
	if !ok || peer == e.published {
		return
	}
	e.published = peer
	e.logger.Info("new coordinator", zap.String("coordinator", e.roster.written[peer]))
	select {
	case <-e.changes: // stale
	default:
	}
	e.changes <- e.roster.written[peer] // there is room: only the holder of mu sends
}
