//go:build unix

package chaos

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/election"
)

// nobody is the number of no member.
const nobody = -1

// Config describes a group. Members are numbered from zero, and the clients follow them. Where a method of [Group]
// takes a member, it takes a client as well.
type Config struct {
	Members int
	Spares  int     // how many of the last members wait for Launch or Restart
	Voters  int     // how many of the first members run the embedded store; or
	Store   string  // an outside store, for the Connector given to Main
	Network Network // nil for a Loopback with no fixed port

	// StoreAddrs are the addresses of the outside store, which members in Namespaces could not reach otherwise.
	StoreAddrs []string

	// PoolGoroutines is how many goroutines the outside store's client may keep for its idle connections.
	PoolGoroutines int

	// Clients is how many more processes join as clients, each through a round-robin balancer in front of the members.
	// The Network must have room for them.
	Clients int

	// Build is asked each time that a member starts. If it is nil, all run the Current one.
	Build func(member int) Build

	Algorithm dmutex.Algorithm
	Election  election.Algorithm
	Lease     time.Duration
	NoCache   bool

	// Priority gives each member's. If it is nil, a lower number has the higher priority.
	Priority func(member int) int

	// Override is asked each time that a member starts, for fields of its dmutex.Config that are to differ from the
	// above, such as {"Lease": time.Minute}. They go by name, since the last release has fewer. Those of its
	// transport.TCPConfig go in a map under "TCP". addrs are the advertised addresses of the members that Start started.
	Override func(member int, addrs []string) map[string]any

	// Processors is each member's GOMAXPROCS. The default of one keeps dozens of members from spinning on a small machine.
	Processors int

	// Revocations adds a semaphore to the load of Current members, which revoke each other's slots. So holds get lost.
	Revocations bool

	// Quiet keeps the members' logs short, so that writing them does not disturb a benchmark.
	Quiet bool
}

// A Group is the members' processes and their history. Its methods belong to the test's goroutine, and fail the test.
type Group struct {
	Config
	Name string // the members' Config.Group

	t         testing.TB
	addrs     []string
	log       *zap.Logger
	logPath   string
	pause     time.Duration     // of the load; zero without one
	processes []*process        // the latest of each member
	balancers map[int]*balancer // by client

	expectedErrors map[string]bool // parts of the errors that the test provokes, and that members may therefore log

	mu        sync.Mutex
	history   []*Hold
	registers map[string]*register
}

// Start starts all members but the spares at once, and then the clients. It returns when they have joined. At the end of
// the test it kills them, and checks their history and their log.
func Start(t testing.TB, cfg Config) *Group {
	if cfg.Network == nil {
		cfg.Network = direct{}
	}
	if cfg.Priority == nil {
		cfg.Priority = func(member int) int { return cfg.Members - member }
	}
	g := &Group{
		Config: cfg, Name: rand.Text(), t: t, processes: make([]*process, cfg.Members+cfg.Clients),
		balancers: map[int]*balancer{}, registers: map[string]*register{}, expectedErrors: map[string]bool{},
	}
	file, err := os.CreateTemp("", "dmutex-chaos-*.log")
	require.NoError(t, err)
	require.NoError(t, file.Close())
	log, closeLog, err := openLog(file.Name(), "harness")
	require.NoError(t, err)
	g.log, g.logPath = log, file.Name()
	t.Cleanup(func() {
		defer closeLog()
		g.finish()
	})

	for _, addr := range cfg.StoreAddrs {
		g.Network.expose(addr)
	}
	endpoints := make([]endpoint, cfg.Members-cfg.Spares)
	for i := range endpoints {
		endpoints[i] = g.Network.endpoint(i)
		g.addrs = append(g.addrs, endpoints[i].Advertise)
	}
	for i, e := range endpoints {
		g.start(i, e)
	}
	g.AwaitJoined()
	for client := cfg.Members; client < len(g.processes); client++ {
		b := &balancer{next: client % cfg.Members, open: make([]int, cfg.Members)}
		b.addr, g.balancers[client] = g.Network.balance(client, b), b
		g.Launch(client)
	}
	g.AwaitJoined()
	return g
}

func (g *Group) start(member int, e endpoint) {
	build := Current
	if g.Build != nil {
		build = g.Build(member)
	}
	g.note("start %d (released: %t)", member, build != Current)
	s := spec{
		Group: g.Name, Name: fmt.Sprint("member-", member), Endpoint: e, Lease: g.Lease, NoCache: g.NoCache,
		LogPath: g.logPath, Quiet: g.Quiet, Revocations: g.Revocations, Override: g.override(member),
	}
	if b := g.balancers[member]; b != nil {
		s.Via = b.addr
	} else {
		s.Voters, s.Store = g.addrs[:g.Voters], g.Store
		s.Algorithm, s.Election, s.Priority = g.Algorithm, g.Election, g.Priority(member)
	}
	g.processes[member] = g.spawn(member, build, s)
	if g.pause > 0 {
		g.processes[member].commands.send(command{Load: g.pause})
	}
}

func (g *Group) override(member int) []byte {
	var fields map[string]any
	if g.Override != nil {
		fields = g.Override(member, g.addrs)
	}
	encoded, err := json.Marshal(fields)
	require.NoError(g.t, err)
	return encoded
}

func (g *Group) finish() {
	g.KillAll()
	assert.NoError(g.t, checkHistory(g.History()))
	for _, entry := range g.entries() {
		if entry.alarming() && !g.expects(entry) {
			g.t.Errorf("a member logged an error: %s", entry.line)
			break
		}
	}
	if g.t.Failed() {
		g.t.Logf("the log is kept in %s", g.logPath)
	} else {
		assert.NoError(g.t, os.Remove(g.logPath))
	}
}

func (g *Group) expects(entry logEntry) bool {
	for text := range g.expectedErrors {
		if strings.Contains(entry.line, text) {
			return true
		}
	}
	return false
}

func (g *Group) entries() []logEntry {
	entries, err := readLog(g.logPath)
	require.NoError(g.t, err)
	return entries
}

func (g *Group) note(format string, args ...any) { g.log.Info(fmt.Sprintf(format, args...)) }

// Load has every member, now and after each restart, perform random tasks with the given mean pause between them.
func (g *Group) Load(pause time.Duration) {
	g.pause = pause
	for _, i := range g.Running() {
		g.processes[i].commands.send(command{Load: pause})
	}
}

// Do has a member begin a task.
func (g *Group) Do(member int, task Task) { g.processes[member].commands.send(command{Task: &task}) }

// Kill ends a member with SIGKILL, and returns when it has gone.
func (g *Group) Kill(member int) {
	g.note("kill %d", member)
	p := g.processes[member]
	g.mu.Lock()
	p.killed = true
	g.mu.Unlock()
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// KillAll kills every member.
func (g *Group) KillAll() {
	for i, p := range g.processes {
		if p != nil {
			g.Kill(i)
		}
	}
}

// Close has members close their nodes, all at once, and returns when they have exited.
func (g *Group) Close(members ...int) {
	g.note("close %d", members)
	for _, i := range members {
		g.mu.Lock()
		g.processes[i].closing = true
		g.mu.Unlock()
		g.Resume(i)
		g.processes[i].commands.send(command{Close: true})
	}
	for _, i := range members {
		g.await(fmt.Sprintf("member %d to close", i), g.processes[i].hasExited)
	}
}

// Restart starts every member that has exited, and does not wait for it to join.
func (g *Group) Restart() {
	for i, p := range g.processes {
		if p.hasExited() {
			g.Launch(i)
		}
	}
}

// Launch starts a member that does not run, and does not wait for it to join.
func (g *Group) Launch(member int) { g.start(member, g.Network.endpoint(member)) }

// Running returns the members whose processes have not exited.
func (g *Group) Running() (members []int) {
	for i, p := range g.processes {
		if !p.hasExited() {
			members = append(members, i)
		}
	}
	return members
}

// Pause stops a member with SIGSTOP.
func (g *Group) Pause(member int) {
	g.note("pause %d", member)
	g.processes[member].signal(syscall.SIGSTOP)
}

// Resume undoes Pause.
func (g *Group) Resume(member int) { g.processes[member].signal(syscall.SIGCONT) }

// Cut stops what one member sends to another.
func (g *Group) Cut(from, to int) {
	g.note("cut %d to %d", from, to)
	g.Network.cut(from, to)
	// If the sender is restarted during the cut, what its two processes sent arrives together, and both look alive.
	g.expectedErrors["another running process already has the address"] = true
}

// Heal undoes every fault.
func (g *Group) Heal() {
	g.note("heal")
	g.Network.heal()
	for _, i := range g.Running() {
		g.Resume(i)
	}
	g.Restart()
}

// History returns every hold so far, in the order in which the grants were reported.
func (g *Group) History() []Hold {
	g.mu.Lock()
	defer g.mu.Unlock()
	history := make([]Hold, len(g.history))
	for i, h := range g.history {
		history[i] = *h
	}
	return history
}

// Value returns what the register of a name holds.
func (g *Group) Value(name string) int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.register(name).value
}

func (g *Group) register(name string) *register {
	if g.registers[name] == nil {
		g.registers[name] = new(register)
	}
	return g.registers[name]
}

// leader returns the voter that leads Raft, going by the log. Terms compare only until the store is founded anew.
func (g *Group) leader() int {
	var latest logEntry
	for _, entry := range g.entries() {
		if entry.Leader != "" && entry.Term >= latest.Term {
			latest = entry
		}
	}
	return slices.Index(g.addrs, latest.Leader)
}
