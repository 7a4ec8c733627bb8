//go:build unix

package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
)

// Forever is the For of a task that keeps its hold until it is lost or the member closes.
const Forever = 1000 * time.Hour

// checkInterval is how often a holder calls Hold.Err.
const checkInterval = 10 * time.Millisecond

// The load contends briefly for the busy names. It holds the long name for leases on end, so that a fault finds a
// holder that is still at work when its lease runs out.
const longName = "long"

var busyNames = []string{"a", "b"}

// Each slot of the semaphore is a lock, so the history's checks cover it as they do any other name.
const (
	semaphoreName = "pool"
	semaphoreSize = 3
)

// A Task takes a lock, reads the register of its first name, waits, and unless it is shared adds to what it read.
type Task struct {
	Names   []string
	Shared  bool
	Try     bool
	Timeout time.Duration // of the wait; zero for none
	For     time.Duration
	Add     int64
	Repeats int // how many more times to do it, without a pause
}

// loadWithRevocations does nothing in a released member, whose library has none.
var loadWithRevocations = func(*member, time.Duration) {}

// load performs random tasks for good.
func (m *member) load(pause time.Duration) {
	repeat := func(next func() Task) {
		for {
			time.Sleep(rand.N(2 * pause))
			m.perform(next())
		}
	}
	if m.Revocations {
		loadWithRevocations(m, pause)
	}
	go repeat(busyTask)
	go repeat(busyTask)
	repeat(func() Task {
		return Task{Names: []string{longName}, Shared: rand.N(3) == 0, For: rand.N(4 * m.Lease), Add: 1}
	})
}

func busyTask() Task {
	first := rand.N(len(busyNames))
	task := Task{Names: []string{busyNames[first]}, Shared: rand.N(3) == 0, For: rand.N(checkInterval), Add: 1}
	switch rand.N(10) {
	case 0:
		task.Try = true
	case 1:
		task.Timeout = 1 + rand.N(checkInterval)
	case 2:
		task.Names = append(task.Names, busyNames[(first+1)%len(busyNames)])
	case 3:
		task.Repeats = 2 // from the cache, unless the lock is wanted
	}
	return task
}

func (m *member) perform(task Task) {
	for range 1 + task.Repeats {
		asked := Now()
		hold, err := m.acquire(task)
		switch {
		case err == nil:
			m.work(task, hold, Grant{task.Names, task.Shared, hold.Token(), asked, Now()})
		case errors.Is(err, dmutex.ErrClosed):
		case task.Try && (errors.Is(err, dmutex.ErrBusy) || errors.Is(err, dmutex.ErrNoQuorum)):
		case task.Timeout > 0 && errors.Is(err, context.DeadlineExceeded):
		default:
			must(err)
		}
	}
}

func (m *member) acquire(task Task) (*dmutex.Hold, error) {
	ctx, options := context.Background(), []dmutex.Option{dmutex.Also(task.Names[1:]...)}
	if task.Shared {
		options = append(options, dmutex.Shared())
	}
	if task.Try {
		options = append(options, dmutex.MaxWait(0))
	}
	if task.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, task.Timeout)
		defer cancel()
	}
	return m.node.Acquire(ctx, task.Names[0], options...)
}

func (m *member) work(task Task, hold *dmutex.Hold, grant Grant) {
	id, answers := m.lastHold.Add(1), make(chan answer, 1)
	m.answers.Store(id, answers)
	defer m.answers.Delete(id)
	check := func() {
		// The clock comes first: a hold that passes the check was valid at every earlier time since its grant.
		if at := Now(); hold.Err() == nil {
			m.reports.send(report{Kind: checked, Hold: id, At: at})
		}
	}

	m.reports.send(report{Kind: granted, Hold: id, Grant: &grant})
	m.reports.send(report{Kind: reading, Hold: id})
	read := <-answers
	for end := Now() + task.For; Now() < end && hold.Context().Err() == nil; {
		time.Sleep(min(checkInterval, end-Now()))
		check()
	}
	ended := Now()
	// It writes even after a loss, as one that was paused just after a check would. Refusing is up to the register.
	if read.Accepted && !task.Shared {
		m.reports.send(report{Kind: writing, Hold: id, Value: read.Value + task.Add})
		<-answers
	}
	check()
	m.reports.send(report{Kind: released, Hold: id, At: ended, Lost: hold.Release() != nil})
}
