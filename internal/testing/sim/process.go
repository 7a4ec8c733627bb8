package sim

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/godmutex/go-dmutex/internal/driver/pacer"
	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A process runs one member with the same pacer as package driver, and is its Host.
type process struct {
	*machine
	world  *world
	member *member.Member
	clock  clock

	released        bool       // it runs at level 1
	lists           [][]string // its Voters and its FormerVoters
	laterLists      []string   // the Voters of the deployments since it started, as an error gives them
	configuredLease time.Duration
	via             []string // of a client

	pacer     *pacer.Pacer
	outbox    *pacer.Outbox
	expecting bool      // a caller, for whom lock messages wait
	dialer    dialer    // of a client
	blockage  *blockage // nil while its Send returns

	// readLag is how long the goroutines that read its sockets wait for a processor. Its timer waits so only now and then.
	readLag time.Duration

	// stalledUntil is when a timer runs that is so late as to count as a pause. Notice must hold despite a lesser delay.
	stalledUntil time.Duration

	epoch                       uint64 // of the newest view that it has read
	viewLevel                   int    // of that view
	levelChanges, termlessViews uint64 // among the views that it has read

	joinedAt  time.Duration // or never
	wokeAt    time.Duration // from its last pause, or when its last late timer runs
	connected []bool        // by machine: whether a packet has passed between it and this process

	closing, dead, paused bool
	backlog               []func() // what has come up during a pause
	complaints            []string // the errors that it has logged
}

// start runs a new process on a machine. The edits change its configuration from that of the group.
func (w *world) start(m *machine, edits ...func(*member.Config)) *process {
	p := &process{machine: m, world: w, clock: clock{rate: 1, origin: w.now}, joinedAt: never, outbox: pacer.NewOutbox(true)}
	if w.drift {
		p.clock.rate = pick(w.rand, slowestRate, 1, fastestRate)
	}
	config := member.Config{
		Group: "sim", Addr: m.addr, Priority: w.rand.IntN(w.topPriority + 1), Witness: p.isWitness(), Level: m.level,
		Founders: w.founders, Settings: w.Settings, Rand: rand.New(rand.NewPCG(w.rand.Uint64(), w.rand.Uint64())), Logger: p.logger(),
	}
	if m.deployment.configure(&config); m.client {
		w.configureClient(&config)
		p.dialer.connections = map[*machine]*process{}
	}
	for _, edit := range edits {
		edit(&config)
	}
	w.logf("%s starts at level %d, with a clock rate of %v", m.addr, config.Level, p.clock.rate)
	p.released, p.lists = config.Level < membership.TermsLevel, [][]string{config.Voters, config.FormerVoters}
	p.configuredLease, p.via = config.Settings.Lease, config.Via
	m.process, m.unplugged, w.processes = p, false, append(w.processes, p)
	p.member = member.New(config, p, p.time())
	p.pacer = pacer.New(p.member, timing.Lease(p.member.Lease()))
	p.finish()
	return p
}

func (p *process) isVoter() bool   { return p.world.isVoter(p.machine) }
func (p *process) isWitness() bool { return p.witness }

// do runs f as an event of the process: at once, when it wakes, or never if it is dead.
func (p *process) do(f func()) {
	switch {
	case p.dead:
	case p.paused:
		p.backlog = append(p.backlog, f)
	default:
		f()
		p.finish()
	}
}

// after is do, later.
func (p *process) after(d time.Duration, f func()) { p.world.after(d, func() { p.do(f) }) }

// receive hands a packet to the member. A packet can be delayed until its sender has ended and the operator has gone on to
// settings that the sender would not fit. Its receiver cannot tell it from that of a process which still runs, and rightly
// reports the difference, so this does not count as a complaint.
func (p *process) receive(packet *packet) {
	earlier := len(p.complaints)
	p.member.Receive(p.time(), packet.from.addr, packet.bytes)
	if len(p.complaints) == earlier+1 && packet.sender.dead && p.isTrueMismatch(p.complaints[earlier], packet) {
		p.complaints = p.complaints[:earlier]
	}
	if p.pacer.TimerOverdue(p.time().Mono) {
		p.tick()
	}
}

// isTrueMismatch reports whether a line of the log names a difference that does keep the packet's sender and this process
// apart. A released process needs the same Lease and Voters. For any other, one list in common is enough.
func (p *process) isTrueMismatch(line string, packet *packet) bool {
	sender := packet.sender
	leaseDiffers := sender.released && sender.configuredLease != p.configuredLease
	votersDiffer := sender.released && !slices.Equal(sender.lists[0], p.lists[0])
	if packet.channel() != wire.RollCall {
		return (leaseDiffers || votersDiffer) && strings.Contains(line, "its Group, Lease or Voters differ")
	}
	return leaseDiffers && strings.Contains(line, "Config.Lease is") ||
		(votersDiffer || !p.sharesListWith(sender)) && strings.Contains(line, "Config.Voters is")
}

func (p *process) sharesListWith(other *process) bool {
	return slices.ContainsFunc(p.lists, func(list []string) bool {
		return len(list) > 0 && slices.ContainsFunc(other.lists, func(theirs []string) bool { return slices.Equal(list, theirs) })
	})
}

// finish ends an event.
func (p *process) finish() {
	w := p.world
	if p.dead {
		return
	}
	if p.closing && p.member.Held() == 0 {
		p.member.Leave(p.time())
	}
	now := p.time().Mono
	p.maybeExpectCaller()
	p.pacer.Collect(now)
	p.send()
	if p.joinedAt == never && p.member.Joined() {
		p.joinedAt = w.now
		p.pacer.SetLease(timing.Lease(p.member.Lease())) // which a client may only now have learnt
	}
	if view := p.member.View(); view != nil && view.Epoch != p.epoch {
		p.noteView(view)
	}
	if p.member.Stopped() {
		w.logf("%s has stopped", p.addr)
		p.die()
	} else if p.pacer.NextTimer(now) && p.pacer.TimerAt() != never {
		p.setTimer(now)
	}
}

func (p *process) noteView(view *membership.View) {
	if p.viewLevel != 0 && p.viewLevel != view.Level() {
		p.levelChanges++
	}
	if view.UsesTerms() && view.Term == nil {
		p.termlessViews++
	}
	if len(view.Members) > 0 && !slices.ContainsFunc(view.Members, func(m membership.Member) bool { return !m.IsClient() }) {
		p.world.judge.seen[onlyClientsLeft]++
	}
	p.epoch, p.viewLevel = view.Epoch, view.Level()
	p.world.judge.disturb(0)
}

// maybeExpectCaller has lock messages wait as they do for a goroutine that has been woken and has yet to run.
func (p *process) maybeExpectCaller() {
	w := p.world
	if w.flushDelay == 0 || p.expecting || !p.member.NeedsFlush() {
		return
	}
	p.expecting = true
	p.pacer.ExpectCaller()
	p.after(w.upTo(w.flushDelay), func() {
		p.expecting = false
		p.pacer.CallerArrived()
		p.pacer.Collect(p.time().Mono)
	})
}

func (p *process) setTimer(now time.Duration) {
	at := p.world.now
	if due := p.pacer.TimerAt(); due > now {
		at = max(p.clock.when(due), at)
	}
	p.world.agenda.add(at, (*timer)(p))
}

// A timer is a process, as the event of its deadline. One that has been set to another time since does nothing.
type timer process

func (t *timer) happen() {
	switch p := (*process)(t); {
	case p.dead || p.paused || p.time().Mono < p.pacer.TimerAt():
	case p.readLag > 0 && p.world.chance(lateTimers):
		p.wokeAt = max(p.wokeAt, p.world.now+p.readLag)
		if p.readLag > p.world.Lease/10 {
			p.stalledUntil = p.world.now + p.readLag
		}
		p.after(p.readLag, p.tick)
	default:
		p.tick()
		p.finish()
	}
}

func (p *process) tick() {
	if p.pacer.Tick(p.time()) {
		p.after(p.world.upTo(p.world.stepDelay), p.step)
	}
	if p.pacer.MaybeBeginProbe(p.time().Mono) {
		p.after(p.readLag, func() { p.pacer.EndProbe(p.time().Mono) })
	}
}

func (p *process) step() {
	if p.pacer.Step(p.time()) {
		p.after(p.world.upTo(p.world.stepDelay), p.step)
	}
}

func (p *process) serving() (serving bool) {
	p.do(func() { serving = p.member.Serving(p.time()) })
	return serving
}

// crash ends the process as SIGKILL does. Its peers see their connections reset.
func (p *process) crash() {
	p.world.logf("%s crashes", p.addr)
	p.die()
}

// unplug ends the process as a power cut does. Its peers notice only the silence.
func (p *process) unplug() {
	p.world.logf("%s loses power", p.addr)
	p.unplugged = true
	p.die()
}

func (p *process) die() {
	p.dead, p.backlog = true, nil
	if !p.unplugged {
		p.resetConnections()
	}
	p.world.judge.died(p)
}

// restart crashes the process if it still runs, and starts another in its place.
func (p *process) restart() *process {
	if !p.dead {
		p.crash()
	}
	return p.world.start(p.machine)
}

// pause stops the process, as SIGSTOP does.
func (p *process) pause() {
	p.world.logf("%s is paused", p.addr)
	p.paused = true
}

// suspend stops the process and its monotonic clock, as closing a laptop does.
func (p *process) suspend() {
	p.world.logf("%s is suspended", p.addr)
	p.paused = true
	p.clock.setStopped(p.world.now, true)
}

// wake ends a pause. The holders check first. The timer and all else that has piled up follow in any order.
func (p *process) wake() {
	if p.dead || !p.paused {
		return
	}
	w, backlog := p.world, append(slices.Clip(p.backlog), p.tick)
	w.logf("%s wakes", p.addr)
	p.paused, p.backlog, p.wokeAt = false, nil, max(p.wokeAt, w.now)
	p.clock.setStopped(w.now, false)
	w.judge.woke(p)
	if w.judge.hasHolds(p) {
		p.member.Check(p.time())
		w.judge.checked(p)
	}
	if !w.inOrder {
		w.rand.Shuffle(len(backlog), func(i, j int) { backlog[i], backlog[j] = backlog[j], backlog[i] })
	}
	for _, f := range backlog {
		p.do(f)
	}
}

// shutDown drains the process and has it leave, or halts it if its holds outlast its patience.
func (p *process) shutDown(patience time.Duration) {
	p.do(func() {
		p.world.logf("%s shuts down", p.addr)
		p.closing = true
		p.member.Drain(p.time())
		p.after(patience, func() {
			if p.member.Held() > 0 {
				p.world.judge.noteHalt(p)
			}
			p.member.Halt(p.time())
		})
	})
}

func (p *process) expire() {
	p.do(func() { p.member.Expire(p.time(), errors.New("the lease was ended on purpose")) })
}

// Send implements member.Host.
func (p *process) Send(to string, channel wire.Channel, packet []byte) {
	p.outbox.Add(to, channel, packet)
}

// QueueDelay implements member.Host.
func (p *process) QueueDelay() time.Duration { return p.pacer.QueueDelay(p.time().Mono) }

// Call implements member.Host.
func (p *process) Call(c storecall.Call) { p.world.store.call(p, c) }

// logger writes to the trace, and keeps the errors.
func (p *process) logger() *zap.Logger {
	level := zap.ErrorLevel
	if p.world.trace != nil {
		level = zap.InfoLevel
	}
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		MessageKey: "message", LevelKey: "level", ConsoleSeparator: " ",
		EncodeLevel: zapcore.LowercaseLevelEncoder, EncodeDuration: zapcore.StringDurationEncoder,
	})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync((*logWriter)(p)), level))
}

type logWriter process

func (p *logWriter) Write(line []byte) (int, error) {
	p.world.logf("%s logs %s", p.addr, bytes.TrimSpace(line))
	if bytes.HasPrefix(line, []byte("error")) {
		p.complaints = append(p.complaints, string(bytes.TrimSpace(line)))
	}
	return len(line), nil
}
