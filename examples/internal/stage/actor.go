package stage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/godmutex/go-dmutex/dmutex"
)

// partVariable is in the environment of an actor, and holds its part as JSON.
const partVariable = "DMUTEX_EXAMPLE_PART"

// The first and the last line of every actor.
const (
	joined = "has joined"
	left   = "has left"
)

// A Role is one of an example's processes.
type Role struct {
	Name    string
	Info    string // its Config.Info
	Witness bool
}

// A part is all that an actor needs to join.
type part struct {
	Role
	Addr      string
	Voters    []string
	Algorithm dmutex.Algorithm
}

// A cue is the director's answer to a line.
type cue struct {
	Brief  string
	Finish bool
}

// An Actor is this process, as a member of the group. One goroutine at a time may speak for it.
type Actor struct {
	Name  string
	Info  string
	Node  *dmutex.Node
	Brief string // from Process.Cue

	cues     chan cue
	finished <-chan struct{}
}

// perform joins the group, runs act on cue, and stays a member until the director finishes.
func perform(encoded string, act func(context.Context, *Actor) error) error {
	var p part
	if err := json.Unmarshal([]byte(encoded), &p); err != nil {
		return fmt.Errorf("read $%s: %w", partVariable, err)
	}
	ctx, finish := context.WithCancel(context.Background())
	defer finish()
	a := &Actor{Name: p.Name, Info: p.Info, cues: make(chan cue, 1), finished: ctx.Done()}
	go a.followCues(finish)

	var err error
	if a.Node, err = join(ctx, p); err != nil {
		return fmt.Errorf("%s: %w", a.Name, err)
	}
	a.Brief = a.speak(Event{Text: joined, Waits: true}).Brief
	if err := act(ctx, a); err != nil && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%s: %w", a.Name, err)
	}
	<-ctx.Done()
	err = a.Node.Close()
	a.Wait(left)
	return err
}

// followCues exits the process when its input ends, which it does however the director dies.
func (a *Actor) followCues(finish func()) {
	for input := json.NewDecoder(os.Stdin); ; {
		var c cue
		switch err := input.Decode(&c); {
		case err != nil:
			os.Exit(1)
		case c.Finish:
			finish()
		default:
			a.cues <- c
		}
	}
}

// Say adds a line to the timeline, and returns when the director lets the actor go on.
func (a *Actor) Say(format string, args ...any) { a.speak(Event{Text: fmt.Sprintf(format, args...)}) }

// Wait is Say for a line that is not printed, and at which the actor stays even if the director is not awaiting it yet.
func (a *Actor) Wait(text string) { a.speak(Event{Text: text, Waits: true}) }

func (a *Actor) speak(e Event) cue {
	e.Stats = a.Node.Stats()
	_ = json.NewEncoder(os.Stdout).Encode(e) // fails only if the director has died, which followCues sees to
	select {
	case c := <-a.cues:
		return c
	case <-a.finished:
		return cue{}
	}
}
