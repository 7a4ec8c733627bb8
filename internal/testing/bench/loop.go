package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// A Job is one process's part in one measurement.
type Job struct {
	Goroutines int
	Names      int           // picked at random; zero means a new one each time, and Lock is then timed
	Linger     time.Duration // in each hold

	Start    time.Time // the same for all processes; the loop runs uncounted until then
	Duration time.Duration
	Profile  string // the file for a CPU profile, if any
}

// A Tally is what a process counted during a Job.
type Tally struct {
	Cycles   int
	HandOffs int // to this process
	Overlaps int // before Start too
	Elapsed  time.Duration
	Waits    []time.Duration
}

// The phases of a job. A loop reads the phase and not the clock, which would cost as much as a cached lock.
const (
	leadingIn = iota
	counting
	finished
)

var lockNames = sync.OnceValue(func() []string {
	names := make([]string, manyNames)
	for i := range names {
		names[i] = "name-" + strconv.Itoa(i)
	}
	return names
})

// A runner runs one process's jobs, one at a time.
type runner struct {
	driver   driver
	board    *board
	process  int
	sessions []session // one for each goroutine, kept from job to job
	phase    atomic.Int32
	newNames atomic.Int64
}

func (r *runner) openSessions(n int) error {
	for len(r.sessions) < n {
		s, err := r.driver.session(context.Background())
		if err != nil {
			return err
		}
		r.sessions = append(r.sessions, s)
	}
	return nil
}

// newName returns a name that no process has used.
func (r *runner) newName() string {
	return "new-" + strconv.FormatInt(r.newNames.Add(1)*manyNames+int64(r.process), 10)
}

func (r *runner) run(job Job) (Tally, error) {
	tallies, errs := make([]Tally, job.Goroutines), make([]error, job.Goroutines)
	var loops sync.WaitGroup
	r.phase.Store(leadingIn)
	for i := range job.Goroutines {
		loops.Go(func() { tallies[i], errs[i] = r.loop(job, r.sessions[i]) })
	}
	time.Sleep(time.Until(job.Start))
	began := time.Now()
	r.phase.Store(counting)
	time.Sleep(job.Duration)
	r.phase.Store(finished)
	sum := Tally{Elapsed: time.Since(began)}
	loops.Wait()

	for _, t := range tallies {
		sum.Cycles += t.Cycles
		sum.HandOffs += t.HandOffs
		sum.Overlaps += t.Overlaps
		sum.Waits = append(sum.Waits, t.Waits...)
	}
	return sum, errors.Join(errs...)
}

// loop is the code that drives every system.
func (r *runner) loop(job Job, open session) (tally Tally, err error) {
	names, name, timed := lockNames(), 0, job.Names == 0
	if timed {
		name = r.process // new names have no word on the board, so each process marks one of its own
	}
	m := open(names[name])
	for {
		var asked time.Time
		if timed {
			m = open(r.newName())
			asked = time.Now()
		} else if job.Names > 1 {
			name = rand.IntN(job.Names)
			m = open(names[name])
		}
		if err := m.lock(); err != nil {
			return tally, err
		}
		phase := r.phase.Load()
		// However slow the system, a timed job has a sample.
		if timed && (phase == counting || phase == finished && tally.Waits == nil) {
			tally.Waits = append(tally.Waits, time.Since(asked))
		}

		overlap, handOff := r.board.enter(name, r.process)
		if job.Linger > 0 {
			time.Sleep(job.Linger)
		}
		r.board.leave(name, r.process)
		if overlap {
			tally.Overlaps++
		}
		if err := m.unlock(); err != nil || phase == finished {
			return tally, err
		}
		if phase == counting {
			tally.Cycles++
			if handOff {
				tally.HandOffs++
			}
		}
	}
}
