package pacer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/timing"
)

const (
	ms    = time.Millisecond
	lease = 5 * time.Second
)

// A fakeMachine has a deadline, which is always past while it has steps left.
type fakeMachine struct {
	deadline time.Duration
	steps    int
	queued   bool
}

func (m *fakeMachine) Tick(member.Time) { m.steps = max(m.steps-1, 0) }
func (m *fakeMachine) NeedsFlush() bool { return m.queued }
func (m *fakeMachine) Flush()           { m.queued = false }

func (m *fakeMachine) Deadline() time.Duration {
	if m.steps > 0 {
		return 0
	}
	return m.deadline
}

func newFake() (*Pacer, *fakeMachine) {
	m := &fakeMachine{deadline: member.Never}
	return New(m, timing.Lease(lease)), m
}

func at(d time.Duration) member.Time { return member.Time{Mono: d} }

func TestTheTimerIsNeverLateAndSeldomReset(t *testing.T) {
	p, m := newFake()
	for _, c := range []struct {
		why                   string
		now, deadline, wantAt time.Duration
		wantReset             bool
	}{
		{"nothing is due", 0, member.Never, member.Never, false},
		{"a first deadline", 0, 100 * ms, 100 * ms, true},
		{"a slightly later one", 0, 119 * ms, 100 * ms, false},
		{"an earlier one", 0, 99 * ms, 99 * ms, true},
		{"a much later one", 0, 200 * ms, 200 * ms, true},
		{"none", 0, member.Never, member.Never, true},
		{"one that is past", 50 * ms, 10 * ms, 50 * ms, true},
		{"the timer is about to fire", 90 * ms, 900 * ms, 50 * ms, false},
	} {
		m.deadline = c.deadline
		assert.Equal(t, c.wantReset, p.NextTimer(c.now), c.why)
		assert.Equal(t, c.wantAt, p.TimerAt(), c.why)
	}
}

func TestALongPassHasOneStepperAndTheTimerGoesOnBesideIt(t *testing.T) {
	p, m := newFake()
	m.steps, m.deadline = 5, time.Second
	require.True(t, p.Tick(at(10*ms)))
	require.True(t, p.NextTimer(10*ms))
	require.Equal(t, 11*ms, p.TimerAt())

	require.True(t, p.Step(at(10*ms+1)))
	require.False(t, p.NextTimer(10*ms+1), "a step must not put off the timer, on which renewals rely")
	require.False(t, p.Tick(at(11*ms)), "there is a stepper already")
	require.True(t, p.Step(at(12*ms)))
	require.False(t, p.Step(at(13*ms)))
	require.True(t, p.NextTimer(13*ms))
	require.Equal(t, time.Second, p.TimerAt())
}

func TestMessagesWaitForAnExpectedCallerButNotForLong(t *testing.T) {
	p, m := newFake()
	sentAt := func(now time.Duration) bool {
		m.queued = true
		p.Collect(now)
		return !m.queued
	}
	assert.True(t, sentAt(0))
	p.ExpectCaller()
	assert.False(t, sentAt(ms))
	assert.False(t, sentAt(ms+maxBatchDelay-1))
	assert.True(t, sentAt(ms+maxBatchDelay))
	assert.False(t, sentAt(2*ms))
	p.CallerArrived()
	assert.True(t, sentAt(2*ms))
}

// release is the event of a release that needs a message.
func release(p *Pacer, m *fakeMachine, now time.Duration) {
	m.queued = true
	p.NoteRelease(now)
	p.Collect(now)
}

// loop makes a number of requests, each a gap after a release, and then one more release. It returns the time of that.
func loop(p *Pacer, m *fakeMachine, requests int, gap time.Duration) (now time.Duration) {
	for range requests {
		release(p, m, now)
		now += gap
		p.NoteRequest(now)
		p.Collect(now)
		now += ms
	}
	release(p, m, now)
	return now
}

func TestOnlyTheReleaseOfALoopingCallerIsDelayed(t *testing.T) {
	for _, c := range []struct {
		requests    int
		gap         time.Duration
		wantDelayed bool
	}{{loopLength, loopGap - 1, true}, {loopLength, loopGap, false}, {loopLength - 1, 0, false}} {
		p, m := newFake()
		loop(p, m, c.requests, c.gap)
		assert.Equal(t, c.wantDelayed, m.queued, c)
	}
}

func TestADelayedReleaseGoesWithTheNextRequest(t *testing.T) {
	p, m := newFake()
	now := loop(p, m, loopLength, 0)
	require.True(t, p.NextTimer(now))
	p.NoteRequest(now + 1)
	p.Collect(now + 1)
	assert.False(t, m.queued)
	assert.False(t, p.NextTimer(now+1), "the timer is left to fire")
}

func TestTheTimerNeitherFiresNorMovesEarlierDuringALoop(t *testing.T) {
	p, m := newFake()
	now := loop(p, m, loopLength, 0)
	require.True(t, p.NextTimer(now))
	const cycle, cycles = backstopDelay / 20, 200
	resets := 0
	setTimer := func() {
		before := p.TimerAt()
		if p.NextTimer(now) {
			resets++
		}
		require.GreaterOrEqual(t, p.TimerAt(), before)
		require.Greater(t, p.TimerAt(), now+cycle)
		require.LessOrEqual(t, p.TimerAt(), now+backstopDelay)
	}
	for range cycles {
		p.NoteRequest(now)
		p.Collect(now)
		setTimer()
		now += cycle
		release(p, m, now)
		setTimer()
	}
	assert.LessOrEqual(t, resets, cycles/10)
}

func TestALoopDoesNotPutOffTheTimerDuringAPass(t *testing.T) {
	p, m := newFake()
	now := loop(p, m, loopLength, 0)
	m.steps, m.deadline = 5, time.Second
	require.True(t, p.Tick(at(now)))
	require.True(t, p.NextTimer(now))
	due := p.TimerAt()
	for now < due {
		p.NoteRequest(now)
		now += backstopDelay / 20
		release(p, m, now)
		p.NextTimer(now)
		require.Equal(t, due, p.TimerAt())
	}
}

func TestTheTimerSendsTheLastReleaseOfALoop(t *testing.T) {
	p, m := newFake()
	now := loop(p, m, loopLength, 0)
	require.True(t, p.NextTimer(now))
	require.Equal(t, now+backstopDelay, p.TimerAt())

	now = p.TimerAt()
	p.Tick(at(now))
	p.Collect(now)
	assert.False(t, m.queued)
	assert.False(t, p.NextTimer(now), "nothing more is due")
}

func TestWaitersThatOutlastALoopReleaseWithoutDelay(t *testing.T) {
	p, m := newFake()
	now := loop(p, m, loopLength, 0)
	for range 10 {
		now += maxBatchDelay / 2
		p.NoteRelease(now) // to a waiter of the same member, which needs no message
		p.Collect(now)

		now += maxBatchDelay / 2
		release(p, m, now)
		require.False(t, m.queued)
	}
}

func TestASlowWriteDoesNotHideALoop(t *testing.T) {
	p, m := newFake()
	var now time.Duration
	for range loopLength {
		p.NoteRelease(now)
		now += ms
		p.NoteReleaseSent(now)
		p.NoteRequest(now)
	}
	release(p, m, now)
	assert.True(t, m.queued)
}

func TestAPauseCountsAsStarvationForAWhile(t *testing.T) {
	p, m := newFake()
	m.deadline = time.Second
	p.NextTimer(0)
	_, starved := p.Starved(time.Second + lease/4)
	assert.False(t, starved, "a hold survives such a pause")

	woke := time.Second + lease
	longest, starved := p.Starved(woke)
	assert.True(t, starved, "the timer has yet to fire")
	assert.Equal(t, lease, longest)

	p.Tick(at(woke))
	_, starved = p.Starved(woke + lease)
	assert.True(t, starved)
	_, starved = p.Starved(woke + 3*lease)
	assert.False(t, starved)
}

func TestSlowProbesAddUpToStarvationOnlyIfTheyAreFrequent(t *testing.T) {
	for _, c := range []struct {
		delay, between time.Duration
		want           bool
	}{{500 * ms, 100 * ms, true}, {500 * ms, lease, false}, {30 * ms, 300 * ms, false}} {
		p, _ := newFake()
		now := lease
		for range 100 {
			now += c.between
			require.True(t, p.MaybeBeginProbe(now))
			now += c.delay
			require.False(t, p.MaybeBeginProbe(now), "one is under way")
			p.EndProbe(now)
		}
		_, starved := p.Starved(now)
		assert.Equal(t, c.want, starved, "%+v", c)
	}
}

func TestAPacketRunsATimerThatIsNoticeablyLate(t *testing.T) {
	p, m := newFake()
	assert.False(t, p.TimerOverdue(time.Hour), "the timer is not set")
	m.deadline = time.Second
	p.NextTimer(0)
	assert.False(t, p.TimerOverdue(time.Second+10*ms))
	assert.True(t, p.TimerOverdue(time.Second+lease/20))
}

func TestTheQueueDelayIsThatOfTheLatestProbe(t *testing.T) {
	p, _ := newFake()
	require.True(t, p.MaybeBeginProbe(time.Second))
	assert.Equal(t, 300*ms, p.QueueDelay(1300*ms), "a probe that still waits counts")
	p.EndProbe(1800 * ms)
	require.True(t, p.MaybeBeginProbe(2*time.Second))
	assert.Equal(t, 800*ms, p.QueueDelay(2001*ms))
	p.EndProbe(2002 * ms)
	assert.Equal(t, 2*ms, p.QueueDelay(time.Minute))
}
