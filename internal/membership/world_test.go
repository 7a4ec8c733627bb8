package membership

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/wire"
)

const (
	testLease = time.Second // so that a time in milliseconds is also one in thousandths of a lease
	latency   = time.Millisecond
	handOver  = 4 * latency // how long the fake host takes for a hand-over, and to inform a deputy
)

var (
	errStoreDown = errors.New("the store is down")
	errTimeout   = errors.New("timed out")
)

// A world runs machines on one store and one network in simulated time. After every write it checks what the rest of
// dmutex relies on.
type world struct {
	t         testing.TB
	now       time.Duration
	events    []event // by time, and then in the order in which they were planned
	random    *rand.Rand
	defaults  Config
	processes []*process
	cut       map[[2]string]bool // by sender and recipient
	copies    map[string]string  // packets for the first address reach the second as well
	jitter    time.Duration      // the most by which a packet or a store call is delayed

	records     []store.Record
	lastVersion int64
	leaseCap    time.Duration
	views       []*View // all that were written
	recordsRead int

	log   func(line string)
	trace bool // log messages and store calls too
}

type event struct {
	at time.Duration
	do func()
}

func newWorld(t testing.TB, level int) *world {
	return &world{
		t: t, random: rand.New(rand.NewPCG(1, 2)), cut: map[[2]string]bool{}, log: func(string) {},
		defaults: Config{Level: level, Settings: Settings{Algorithm: "centralized", Election: "bully", Lease: testLease}},
	}
}

func (w *world) logf(format string, args ...any) {
	w.log(fmt.Sprintf("%5d ", w.now.Milliseconds()) + fmt.Sprintf(format, args...))
}

func (w *world) after(d time.Duration, do func()) {
	at := w.now + d
	i, _ := slices.BinarySearchFunc(w.events, at+1, func(e event, at time.Duration) int { return cmp.Compare(e.at, at) })
	w.events = slices.Insert(w.events, i, event{at, do})
}

func (w *world) delay() time.Duration {
	if w.jitter == 0 {
		return latency
	}
	return latency + w.upTo(w.jitter)
}

func (w *world) run(d time.Duration) {
	end := w.now + d
	for sameInstant := 0; len(w.events) > 0 && w.events[0].at <= end; sameInstant++ {
		next := w.events[0]
		if next.at > w.now {
			sameInstant = 0
		}
		if sameInstant > 100_000 {
			w.t.Fatalf("time stands still at %v", w.now)
		}
		w.events, w.now = w.events[1:], next.at
		next.do()
	}
	w.now = end
}

// await runs until the condition holds, and fails the test if that takes longer than limit.
func (w *world) await(limit time.Duration, condition func() bool) {
	w.t.Helper()
	for end := w.now + limit; !condition(); w.run(latency) {
		if w.now >= end {
			w.t.Fatalf("still waiting after %v, with %s", limit, w.describe(w.view()))
		}
	}
}

// at returns the latest process that was started at an address.
func (w *world) at(addr string) *process {
	for _, p := range slices.Backward(w.processes) {
		if p.config.Addr == addr {
			return p
		}
	}
	return nil
}

func (w *world) owner(key string) *process {
	return w.processes[slices.IndexFunc(w.processes, func(p *process) bool { return p.owns(key) })]
}

// nameOf returns the address of a key's owner, with a prime for each earlier incarnation at that address.
func (w *world) nameOf(key string) string {
	owner := w.owner(key)
	earlier := slices.Index(owner.keys, key)
	for _, p := range w.processes[:slices.Index(w.processes, owner)] {
		if p.config.Addr == owner.config.Addr {
			earlier += len(p.keys)
		}
	}
	return owner.config.Addr + strings.Repeat("'", earlier)
}

func (w *world) view() *View {
	if len(w.views) == 0 {
		return nil
	}
	return w.views[len(w.views)-1]
}

// number counts views from one, which reads better than their epochs.
func (w *world) number(epoch uint64) uint64 { return epoch - w.views[0].Epoch + 1 }

func (w *world) describe(v *View) string {
	if v == nil {
		return "no view"
	}
	var names []string
	for _, member := range v.Members {
		names = append(names, w.nameOf(member.Key))
	}
	text := fmt.Sprintf("view %d %v", w.number(v.Epoch), names)
	if term := v.Term; term != nil {
		text += fmt.Sprintf(", term %d of %s", w.number(term.Epoch), w.nameOf(term.Coordinator))
		if term.Deputy != "" {
			text += " with " + w.nameOf(term.Deputy)
		}
		if previous := term.Previous; term.ID == v.ID && previous.ID != 0 {
			text += ", after " + w.nameOf(previous.Coordinator)
			if previous.Deputy != "" {
				text += " with " + w.nameOf(previous.Deputy)
			}
		}
	}
	return text
}

func (w *world) apply(caller *process, c storecall.Call) storecall.Result {
	result := storecall.Result{ID: c.ID, LeaseCap: w.leaseCap}
	if c.IsList() {
		result.Records = slices.Clone(w.records)
		w.recordsRead += len(w.records)
		return result
	}
	at := slices.IndexFunc(w.records, func(r store.Record) bool { return r.Key == c.Key })
	if at < 0 && c.Old != 0 || at >= 0 && w.records[at].Version != c.Old {
		result.Err = store.ErrConflict
		return result
	}
	if at >= 0 {
		w.records = slices.Delete(w.records, at, at+1)
	}
	if c.Value != nil {
		w.lastVersion++
		result.Version = w.lastVersion
		w.records = append(w.records, store.Record{Key: c.Key, Version: result.Version, Value: c.Value})
	}
	switch {
	case c.Key == viewKey:
		w.noteView(caller, c.Value)
	case c.Value == nil:
		w.logf("%s deletes the record of %s", caller.config.Addr, w.nameOf(c.Key))
		if owner := w.owner(c.Key); owner.self == c.Key && !owner.dead {
			require.Zero(w.t, owner.machine.LeaseLeft(owner.time()), "a record that was still trusted was deleted")
		}
	}
	return result
}

func (w *world) noteView(writer *process, value []byte) {
	view, err := decodeView(value)
	require.NoError(w.t, err)
	earlier := w.view()
	w.views = append(w.views, view)
	w.logf("%s writes %s", writer.config.Addr, w.describe(view))
	require.LessOrEqual(w.t, view.Epoch, firstEpoch(writer.time().Wall), "an epoch has overtaken the clock")
	if earlier != nil {
		w.checkSuccession(earlier, view)
	}
	w.checkDeputy()
}

func (w *world) checkSuccession(earlier, view *View) {
	require.Equal(w.t, earlier.Epoch+1, view.Epoch)
	for _, member := range earlier.Members {
		hasRecord := slices.ContainsFunc(w.records, func(r store.Record) bool { return r.Key == member.Key })
		if hasRecord && view.Position(member.Key) < 0 {
			w.t.Fatalf("%s has a record and was left out", w.nameOf(member.Key))
		}
	}
	if slices.ContainsFunc(view.Members, Member.IsClient) {
		require.Equal(w.t, TermsLevel, view.Level(), "a client shares a view with a member of the base level")
	}
	term, old := view.Term, cmp.Or(earlier.Term, &Term{})
	switch {
	case term == nil:
		return
	case term.ID == view.ID:
		require.Equal(w.t, PreviousTerm{ID: old.ID, Coordinator: old.Coordinator, Deputy: old.Deputy}, term.Previous)
		require.Empty(w.t, term.Deputy)
	default:
		same := *old
		same.Deputy = term.Deputy
		require.Equal(w.t, same, *term)
	}
	require.False(w.t, Member{Key: term.Coordinator}.IsClient() || Member{Key: term.Deputy}.IsClient())
}

// checkDeputy checks that a coordinator which is still in the store's term waits for the deputy that the store names.
func (w *world) checkDeputy() {
	term := w.view().Term
	if term == nil || term.Deputy == "" {
		return
	}
	if p := w.owner(term.Coordinator); p.self == term.Coordinator {
		require.Equal(w.t, term.Deputy, p.appointed, "the store names a deputy that is not appointed")
		require.True(w.t, p.informed, "the store names a deputy that is not informed")
	}
}

func (w *world) reaches(from, to *process) bool {
	return !w.cut[[2]string{from.config.Addr, to.config.Addr}]
}

// A process is a machine with a fake host, which stands for the engine and the driver.
type process struct {
	world   *world
	config  Config
	machine *Machine
	keys    []string // of all its incarnations

	dead         bool
	pausedUntil  time.Duration
	lateBy       time.Duration // every wake-up
	timerAt      time.Duration
	storeDown    bool
	listingDelay time.Duration // of replies
	loseReplies  func(storecall.Call) bool
	landLate     func(storecall.Call) bool // picks one call that times out, and takes effect up to a lease later

	view      *View // the one entered
	self      string
	run       uint64 // the term, or the view if it has none
	open      bool
	stuck     bool // its hand-overs do not complete, and its deputy is never informed
	appointed string
	informed  bool
	needsView bool
	needsTerm bool
	leaving   bool
	lapses    int
	warnings  []string
	owedSince map[string]time.Duration // by the key of a peer that it has sent lock messages to
}

func (w *world) start(addr string, options ...func(*Config)) *process {
	p := &process{world: w, config: w.defaults, timerAt: never, owedSince: map[string]time.Duration{}}
	p.config.Addr, p.config.Rand = addr, rand.New(rand.NewPCG(w.random.Uint64(), 0))
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", EncodeDuration: zapcore.StringDurationEncoder})
	p.config.Logger = zap.New(zapcore.NewCore(encoder, zapcore.AddSync(p), zap.WarnLevel))
	for _, option := range options {
		option(&p.config)
	}
	p.machine = New(p.config, p)
	w.processes = append(w.processes, p)
	p.step(p.machine.Tick)
	return p
}

// Write takes the machine's warnings and errors.
func (p *process) Write(line []byte) (int, error) {
	message, _, _ := strings.Cut(strings.TrimSpace(string(line)), "\t")
	p.warnings = append(p.warnings, message)
	p.world.logf("%s warns: %s", p.config.Addr, message)
	return len(line), nil
}

func (p *process) owns(key string) bool { return slices.Contains(p.keys, key) }

func (p *process) time() Time {
	return Time{Mono: p.world.now, Wall: epochOrigin + time.Hour + p.world.now}
}

// wake has the process handle an event as soon as it is running.
func (p *process) wake(do func(Time)) {
	if delay := max(p.lateBy, p.pausedUntil-p.world.now); delay > 0 {
		p.world.after(delay, func() { p.step(do) })
	} else {
		p.step(do)
	}
}

func (p *process) step(do func(Time)) {
	if p.dead {
		return
	}
	w, m := p.world, p.machine
	do(p.time())
	if p.leaving && !m.HoldsOffice() {
		p.leaving = false
		m.Leave(p.time(), errors.New("left"))
	}
	if m.Left() {
		w.logf("%s has left", p.config.Addr)
		p.dead = true
		return
	}
	if deadline := m.Deadline(); deadline < p.timerAt {
		p.timerAt = deadline
		w.after(max(deadline-w.now, 0), func() {
			p.wake(func(now Time) {
				if p.timerAt != deadline {
					return
				}
				if p.timerAt = never; now.Mono >= m.Deadline() {
					m.Tick(now)
				}
			})
		})
	}
}

// stutter stops the process for the first three quarters of every period.
func (p *process) stutter(period time.Duration) {
	p.pausedUntil = p.world.now + period*3/4
	p.world.after(period, func() { p.stutter(period) })
}

func (p *process) leave() {
	p.leaving = true
	p.wake(p.machine.StepDown)
}

func (p *process) Call(c storecall.Call) {
	w := p.world
	if c.Key != viewKey && !c.IsList() && !slices.ContainsFunc(w.processes, func(q *process) bool { return q.owns(c.Key) }) {
		p.keys = append(p.keys, c.Key)
	}
	if w.trace && c.IsList() {
		w.logf("%s lists", p.config.Addr)
	} else if w.trace && c.Value != nil && c.Key != viewKey {
		w.logf("%s writes its record", p.config.Addr)
	}
	if p.landLate != nil && p.landLate(c) {
		p.landLate = nil
		w.after(w.upTo(testLease), func() { w.apply(p, c) })
		w.after(c.Timeout, func() { p.wake(func(now Time) { p.machine.Result(now, storecall.Result{ID: c.ID, Err: errTimeout}) }) })
		return
	}
	w.after(w.delay(), func() {
		result, delay := storecall.Result{ID: c.ID, Err: errStoreDown}, w.delay()
		if c.IsList() {
			delay += p.listingDelay
		}
		if !p.storeDown {
			result = w.apply(p, c)
		}
		if p.loseReplies != nil && p.loseReplies(c) {
			result, delay = storecall.Result{ID: c.ID, Err: errTimeout}, c.Timeout-latency
		}
		w.after(delay, func() { p.wake(func(now Time) { p.takeResult(now, result) }) })
	})
}

// takeResult passes on the result of a call. A client gets it from a relay, which adds the term that it knows.
func (p *process) takeResult(now Time, result storecall.Result) {
	p.machine.Result(now, result)
	if view := p.world.view(); p.config.Client && result.Err == nil && p.view != nil && view.Term != nil {
		p.machine.Hint(now, view.Term.Epoch)
	}
}

var kindNames = []string{
	kindViewWritten: "view written", kindBeacon: "beacon", kindAccused: "accused",
	kindKnock: "knock", kindWelcome: "welcome", kindReady: "ready",
	kindViewChange: "view change", kindPing: "ping", kindPong: "pong",
}

func (p *process) Send(to string, incarnation uint64, encoded []byte) {
	w, encoded := p.world, slices.Clone(encoded)
	if w.trace {
		w.logf("%s to %s: %s", p.config.Addr, to, kindNames[wire.NewReader(encoded).Uint()])
	}
	p.deliver(to, incarnation, encoded)
	if other, ok := w.copies[to]; ok {
		p.deliver(other, incarnation, encoded)
	}
}

func (p *process) deliver(to string, incarnation uint64, encoded []byte) {
	w := p.world
	w.after(w.delay(), func() {
		if q := w.at(to); q != nil && w.reaches(p, q) {
			q.wake(func(now Time) {
				if incarnation == 0 || incarnation == q.machine.Incarnation() {
					require.NoError(w.t, q.machine.Receive(now, p.config.Addr, encoded))
				}
			})
		}
	})
}

func (p *process) Entered(view *View, self int) {
	w := p.world
	if p.view == nil || w.trace {
		w.logf("%s enters view %d", w.nameOf(view.Members[self].Key), w.number(view.Epoch))
	}
	require.True(w.t, p.view == nil || p.view.Epoch < view.Epoch)
	run := view.ID
	if view.Term != nil {
		run = view.Term.ID
	}
	p.view, p.self, p.needsView = view, view.Members[self].Key, false
	if run != p.run {
		p.run, p.open, p.appointed, p.informed, p.needsTerm = run, false, "", false, false
		clear(p.owedSince)
		p.soon(func() bool { return p.run == run && (view.Term != nil || !view.UsesTerms()) }, &p.open)
	}
}

// soon sets one of the host's answers after the time for a hand-over, if that is still called for.
func (p *process) soon(stillDue func() bool, answer *bool) {
	p.world.after(handOver, func() {
		p.wake(func(now Time) {
			if stillDue() && !p.stuck {
				*answer = true
				p.machine.Tick(now)
			}
		})
	})
}

func (p *process) Lapsed(cause error) {
	p.world.logf("%s lapses: %v", p.world.nameOf(p.self), cause)
	p.view, p.self, p.run, p.open, p.appointed, p.informed = nil, "", 0, false, "", false
	p.needsTerm = false
	p.lapses++
}

func (p *process) AppointDeputy(key string) {
	w, run := p.world, p.run
	require.Equal(w.t, p.self, p.view.Term.Coordinator)
	p.appointed, p.informed = key, false
	w.checkDeputy()
	if key == "" {
		w.logf("%s ends the appointment", p.config.Addr)
		return
	}
	w.logf("%s appoints %s", p.config.Addr, w.nameOf(key))
	var isInformed func() bool
	isInformed = func() bool {
		if p.run != run || p.appointed != key {
			return false
		}
		if !p.talksTo(w.owner(key)) {
			p.soon(isInformed, &p.informed) // the link repeats its packets
			return false
		}
		return true
	}
	p.soon(isInformed, &p.informed)
}

func (p *process) talksTo(q *process) bool {
	return !q.dead && q.pausedUntil <= p.world.now && p.world.reaches(p, q) && p.world.reaches(q, p)
}

func (p *process) HandOverComplete() bool { return p.open }
func (p *process) DeputyInformed() bool   { return p.informed }
func (p *process) NeedsNewView() bool     { return p.needsView }
func (p *process) NeedsNewTerm() bool     { return p.needsTerm }
func (p *process) HasLostHolds() bool     { return false }

func (p *process) Silence(member int) time.Duration {
	key := p.view.Members[member].Key
	since, owed := p.owedSince[key]
	if !owed || p.talksTo(p.world.owner(key)) {
		delete(p.owedSince, key)
		return 0
	}
	return p.world.now - since
}
