package driver

import (
	"runtime"
	"slices"

	"github.com/godmutex/go-dmutex/internal/driver/pacer"
	"github.com/godmutex/go-dmutex/internal/member"
)

// maxBatchesPerEvent is how many batches the goroutine of an event sends. Others may keep adding packets meanwhile, and
// it has work of its own to get back to.
const maxBatchesPerEvent = 4

// beginEvent takes the mutex for lock work, in turn with all other lock work, and returns the time of the event.
func (d *Driver) beginEvent() member.Time { return d.begin(forCaller) }

// beginUrgentEvent takes the mutex ahead of lock work. It is for what the lease may depend on, and only a few
// goroutines may be in it at once.
func (d *Driver) beginUrgentEvent() member.Time { return d.begin(urgent) }

// begin reads the clock last, so that no wait for the mutex makes a lease look longer.
func (d *Driver) begin(p priority) member.Time {
	d.mu.lock(p)
	now := d.clock.now()
	d.now = now
	if d.lease != nil && !covers(d.lease.until.Load(), now) {
		d.lapse()
	}
	return now
}

// endEvent sees to what the event has left to do, and gives up the mutex.
func (d *Driver) endEvent() {
	d.finishEvent()
	d.mu.unlock()
}

// finishEvent publishes the lease, sets the timer, and sends packets or has them sent. It gives up the mutex while it
// sends, because a write to a socket takes far longer than any event, and reports whether it did.
func (d *Driver) finishEvent() (sent bool) {
	if d.lease != nil && !d.lease.extend(d.member.TrustedUntil()) {
		d.lapse()
	}
	d.collect()
	if d.outbox.Ready() {
		sent = d.send()
	}
	if len(d.watches) > 0 {
		d.fireWatches()
	}
	return sent
}

// send passes every ready batch to a sender, and reports whether this goroutine was one.
func (d *Driver) send() (sent bool) {
	for batches := 0; d.outbox.Ready(); batches++ {
		batch := d.outbox.Take()
		if !d.config.SendNeverBlocks || batches >= maxBatchesPerEvent {
			go d.keepSending(batch)
			continue
		}
		d.mu.unlock()
		batch.Each(d.transmit)
		d.mu.lock(urgent)
		d.outbox.Done(batch)
		d.collect()
		sent = true
	}
	return sent
}

// keepSending sends a batch, and then whatever has come for its lane meanwhile.
func (d *Driver) keepSending(batch *pacer.Batch) {
	for batch != nil {
		batch.Each(d.transmit)
		d.mu.lock(urgent)
		d.outbox.Done(batch)
		if d.config.SendNeverBlocks {
			d.collect() // what has waited for this sender
		}
		batch = d.outbox.Take()
		d.fireWatches()
		d.mu.unlock()
	}
}

// collect moves lock messages to the outbox unless they should wait, and then sets the timer.
func (d *Driver) collect() {
	if !d.outbox.WritingLocks() {
		d.pacer.Collect(d.now.Mono)
	}
	if !d.pacer.NextTimer(d.now.Mono) {
		return
	}
	if at := d.pacer.TimerAt(); at == member.Never {
		d.alarm.stop()
	} else {
		d.alarm.set(at - d.now.Mono)
	}
}

func (d *Driver) handleTimer() {
	d.beginUrgentEvent()
	d.tick()
	d.endEvent()
}

// tick has the member do what is due. The caller has the mutex.
func (d *Driver) tick() {
	d.alarm.stop() // the end of the event sets it again, unless nothing more will be due
	if d.pacer.Tick(d.now) {
		go d.keepStepping()
	}
	if d.pacer.MaybeBeginProbe(d.now.Mono) {
		go d.probeScheduler()
	}
}

// keepStepping takes the member through a long pass.
func (d *Driver) keepStepping() {
	for stepping := true; stepping; {
		// Yielding lets in whoever waits for the mutex. It also starts a new time slice, so that the scheduler is
		// unlikely to preempt this goroutine while it has the mutex.
		runtime.Gosched()
		stepping = d.pacer.Step(d.beginEvent())
		d.endEvent()
	}
}

// probeScheduler measures how long a goroutine waits for a processor.
func (d *Driver) probeScheduler() {
	runtime.Gosched()
	d.pacer.EndProbe(d.beginUrgentEvent().Mono)
	d.endEvent()
}

// A watch waits for a condition on the driver's state.
type watch struct {
	condition func() bool
	met       chan struct{}
}

func (d *Driver) fireWatches() {
	d.watches = slices.DeleteFunc(d.watches, func(w *watch) bool {
		met := w.condition()
		if met {
			close(w.met)
		}
		return met
	})
}

// await waits until condition, which runs under the mutex, holds after some event. It reports whether that happened
// before giveUp was closed.
func (d *Driver) await(giveUp <-chan struct{}, condition func() bool) bool {
	w := &watch{condition: condition, met: make(chan struct{})}
	d.beginUrgentEvent()
	d.watches = append(d.watches, w)
	d.endEvent()
	select {
	case <-w.met:
		return true
	case <-giveUp:
	}
	d.beginUrgentEvent()
	defer d.endEvent()
	waiting := len(d.watches)
	d.watches = slices.DeleteFunc(d.watches, func(other *watch) bool { return other == w })
	return len(d.watches) == waiting
}
