//go:build unix

package chaos

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/transport"
)

// A Connector makes a member's client for the outside store that [Config].Store describes. The member calls open until
// it works, as the server may be down on purpose.
type Connector func(description string) (open func(context.Context) (store.Store, error), err error)

// Main must be called before any test runs. In a process that a [Group] started it runs the member and exits, and
// otherwise it returns at once. connect may be nil if all groups use the embedded store.
func Main(connect Connector) {
	if os.Getenv(memberVariable) == "" {
		return
	}
	commands := gob.NewDecoder(os.Stdin)
	m := &member{reports: newSender(os.Stdout), joined: make(chan struct{})}
	must(commands.Decode(&m.spec))
	ctx, stop := context.WithCancel(context.Background())
	go m.obey(commands, stop)
	must(m.run(ctx, connect))
	os.Exit(0)
}

// must ends a member in a way that fails the test.
func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// A member is the program that each process runs.
type member struct {
	spec
	reports *sender
	log     *zap.Logger
	node    *dmutex.Node
	joined  chan struct{} // closed when node is set

	lastHold atomic.Int64
	answers  sync.Map // a chan answer for each hold
}

// overridable is the shape of [Config].Override.
type overridable struct {
	*dmutex.Config
	TCP *transport.TCPConfig
}

// run is a member of the group until ctx ends.
func (m *member) run(ctx context.Context, connect Connector) (err error) {
	if m.log, _, err = openLog(m.LogPath, m.Name); err != nil {
		return err
	}
	if m.Quiet {
		m.log = quiet(m.log)
	}
	cfg := dmutex.Config{
		Group: m.Group, Name: m.Name, Voters: m.Voters, Algorithm: m.Algorithm, Election: m.Election,
		Priority: m.Priority, Lease: m.Lease, NoCache: m.NoCache, Logger: m.log,
		OnLost: func(name string, err error) { m.log.Info("lost a hold", zap.String("lock", name), zap.Error(err)) },
	}
	if m.Via != "" {
		cfg.Lease = 0 // a client takes the group's
	}
	tcpConfig := transport.TCPConfig{Advertise: m.Endpoint.Advertise, Secret: m.Endpoint.Secret, Logger: m.log}
	override := json.NewDecoder(bytes.NewReader(m.Override))
	override.DisallowUnknownFields()
	if err := override.Decode(&overridable{&cfg, &tcpConfig}); err != nil {
		return fmt.Errorf("override the Config: %w", err)
	}
	if m.Store != "" {
		if cfg.Store, err = m.openStore(ctx, connect); cfg.Store == nil {
			return err
		}
	}
	if m.node, err = m.join(ctx, cfg, tcpConfig); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	close(m.joined)
	m.reports.send(report{Kind: joined, At: Now()})

	<-ctx.Done()
	if err := m.node.Close(); err != nil {
		m.log.Warn("closed late", zap.Error(err)) // a slow machine can cause this
	}
	return nil
}

// joinAsClient is nil in a released member, whose library has no clients.
var joinAsClient func(context.Context, *member, dmutex.Config, transport.TCPConfig) (*dmutex.Node, error)

func (m *member) join(ctx context.Context, cfg dmutex.Config, tcpConfig transport.TCPConfig) (_ *dmutex.Node, err error) {
	if m.Via != "" {
		return joinAsClient(ctx, m, cfg, tcpConfig)
	}
	if cfg.Transport, err = m.listen(tcpConfig); err != nil {
		return nil, err
	}
	return dmutex.Join(ctx, cfg)
}

// openStore returns neither a store nor an error if ctx ends first.
func (m *member) openStore(ctx context.Context, connect Connector) (store.Store, error) {
	open, err := connect(m.Store)
	for ; err == nil && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		s, failure := open(ctx)
		if failure == nil {
			return s, nil
		}
		m.log.Warn("cannot open the store", zap.Error(failure))
	}
	return nil, err
}

// listen picks the port itself, as a transport that advertises another does not tell which it got.
func (m *member) listen(cfg transport.TCPConfig) (*transport.TCP, error) {
	if m.Endpoint.Listen != "" {
		return transport.ListenTCP(m.Endpoint.Listen, cfg)
	}
	for {
		probe, err := net.Listen("tcp", anyLoopbackPort)
		if err != nil {
			return nil, err
		}
		addr := probe.Addr().String()
		_ = probe.Close() // it has accepted nothing
		tcp, err := transport.ListenTCP(addr, cfg)
		if !errors.Is(err, syscall.EADDRINUSE) {
			m.reports.send(report{Kind: listening, Addr: addr})
			return tcp, err
		}
	}
}

func (m *member) obey(commands *gob.Decoder, stop func()) {
	onceJoined := func(f func()) {
		go func() {
			<-m.joined
			f()
		}()
	}
	for {
		var c command
		must(commands.Decode(&c)) // so no member outlives its test
		switch {
		case c.Task != nil:
			onceJoined(func() { m.perform(*c.Task) })
		case c.Load > 0:
			onceJoined(func() { m.load(c.Load) })
		case c.Measure:
			onceJoined(m.measure)
		case c.Call != nil:
			onceJoined(func() { m.serve(*c.Call) })
		case c.Answer != nil:
			answers, _ := m.answers.Load(c.Answer.Hold)
			answers.(chan answer) <- *c.Answer
		case c.Close:
			stop()
		}
	}
}

func (m *member) measure() {
	runtime.GC()
	runtime.GC() // the second empties every sync.Pool
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1) // a Builder cannot fail
	m.reports.send(report{Kind: measured, Usage: &Usage{memory.HeapAlloc, runtime.NumGoroutine(), stacks.String(), m.node.Stats()}})
}
