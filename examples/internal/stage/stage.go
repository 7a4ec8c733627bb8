// Package stage runs an example as several processes. None of it is needed to use dmutex.
//
// The program that the user starts is the director. It starts copies of itself as actors, which form a group over
// loopback TCP. An actor says what it does, and goes on only when the director has printed that. So the timeline is in
// causal order, and the director can keep an actor at any line while another one moves.
package stage

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
)

// timeLimit ends an example that is stuck. Each takes a few seconds.
const timeLimit = 90 * time.Second

// A Stage is the director's view of the actors. When one of its methods fails, it ends them and exits the program.
type Stage struct {
	Algorithm dmutex.Algorithm

	// Timeline is all that the actors have said.
	Timeline []Event

	ctx       context.Context
	voters    []string
	processes []*Process
	events    chan Event
	opened    time.Time
	cleanups  []func()
}

// An Event is a line of an actor.
type Event struct {
	From  *Process `json:"-"`
	Text  string
	Waits bool         // said with Actor.Wait, and not with Say
	Stats dmutex.Stats // of the actor's node

	exited bool
}

// Main parses the flags, to which it adds -algorithm, and runs this process as the director or as an actor.
// It exits with status 1 if that fails.
func Main(direct func(*Stage) error, act func(context.Context, *Actor) error) {
	// An actor has at most a line and its exit outstanding, so the channel never fills.
	s := &Stage{events: make(chan Event, 64)}
	flag.TextVar(&s.Algorithm, "algorithm", dmutex.Centralized,
		"the algorithm's `name`: centralized, token-ring, ricart-agrawala or maekawa")
	flag.Parse()
	if flag.NArg() > 0 {
		s.check(fmt.Errorf("unexpected argument %q: -help lists the flags", flag.Arg(0)))
	}
	if part, ok := os.LookupEnv(partVariable); ok {
		s.check(perform(part, act))
		return
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, fmt.Errorf("not finished after %v", timeLimit))
	defer cancel()
	s.ctx = ctx
	s.check(direct(s))
	s.clear()
}

// Start starts an actor for each role, all of them voters, and returns when all have joined. They wait for Cue.
func (s *Stage) Start(roles ...Role) []*Process {
	for range roles {
		s.voters = append(s.voters, s.ReserveAddr())
	}
	fmt.Printf("Starting %d processes on loopback TCP (algorithm %v, lease %v).\n\n", len(roles), s.Algorithm, Lease)
	for i, role := range roles {
		s.spawn(part{Role: role, Addr: s.voters[i], Voters: s.voters, Algorithm: s.Algorithm})
	}
	for _, p := range s.processes {
		s.Await(p, joined)
	}
	s.opened = time.Now()
	return slices.Clone(s.processes)
}

// Await lets the actors run until p, or anyone if p is nil, says a line that starts with prefix. That actor then stays
// at the line until it is resumed.
func (s *Stage) Await(p *Process, prefix string) Event {
	if p != nil && p.waiting && strings.HasPrefix(p.last.Text, prefix) {
		return p.last
	}
	for {
		switch e := s.next(); {
		case e.exited:
			s.check(fmt.Errorf("%s ended early: %v", e.From.Name, e.From.cmd.ProcessState))
		case (p == nil || p == e.From) && strings.HasPrefix(e.Text, prefix):
			return e
		case !e.Waits:
			e.From.Resume()
		}
	}
}

// next returns the next event of an actor that was not killed.
func (s *Stage) next() Event {
	for {
		select {
		case <-s.ctx.Done():
			s.check(context.Cause(s.ctx))
		case e := <-s.events:
			if e.From.killed {
				continue
			}
			if !e.exited {
				e.From.last, e.From.waiting = e, true
			}
			if !e.exited && !e.Waits {
				s.Timeline = append(s.Timeline, e)
				s.print(e.From.Name, e.Text)
			}
			return e
		}
	}
}

// Remark prints a line of the director's own.
func (s *Stage) Remark(format string, args ...any) { s.print("***", fmt.Sprintf(format, args...)) }

func (s *Stage) print(who, text string) {
	fmt.Printf("%7.3fs  %-9s  %s\n", time.Since(s.opened).Seconds(), who, text)
}

// Finish ends the actors' contexts, and waits until they have left the group and exited. It returns how many messages
// the algorithm sent in all.
func (s *Stage) Finish() (messages uint64) {
	running := 0
	for _, p := range s.processes {
		if !p.killed {
			p.send(cue{Finish: true})
			running++
		}
	}
	for running > 0 {
		if e := s.next(); e.exited {
			running--
			if !e.From.cmd.ProcessState.Success() {
				s.check(fmt.Errorf("%s failed: %v", e.From.Name, e.From.cmd.ProcessState))
			}
		}
	}
	for _, p := range s.processes {
		messages += p.Stats().LockMessages
	}
	fmt.Println()
	return messages
}

// TempDir returns a new directory, which is removed at the end.
func (s *Stage) TempDir() string {
	dir, err := os.MkdirTemp("", "dmutex-example-")
	s.check(err)
	s.cleanups = append(s.cleanups, func() { _ = os.RemoveAll(dir) })
	return dir
}

// check ends the program if err is not nil.
func (s *Stage) check(err error) {
	if err != nil {
		s.clear()
		fmt.Fprintf(os.Stderr, "%s: %v\n", filepath.Base(os.Args[0]), err)
		os.Exit(1)
	}
}

// clear leaves nothing behind.
func (s *Stage) clear() {
	for _, p := range s.processes {
		p.kill()
	}
	for _, cleanup := range s.cleanups {
		cleanup()
	}
}
