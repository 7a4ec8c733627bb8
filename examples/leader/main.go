// Leader runs three processes, of which one works, and the others forward their HTTP requests to it. It kills that one,
// another takes over, and the requests follow.
//
//	go run ./examples/leader
//	go run ./examples/leader -algorithm ricart-agrawala
//
// Read worker.go and router.go first, which use the lock. The rest stages the scene.
package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/examples/internal/stage"
)

const (
	stepLine  = "works as the leader, with token %d"
	stepsEach = 3 // before the kill, and after it

	requestTimeout = 10 * time.Second
)

func main() { stage.Main(direct, act) }

func act(ctx context.Context, actor *stage.Actor) error {
	listener, err := net.Listen("tcp", actor.Info)
	if err != nil {
		return err
	}
	router := &router{self: actor.Info, local: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, actor.Name) // if it fails, the caller has gone
	})}
	go router.follow(ctx, actor.Node)
	server := &http.Server{Handler: router, ReadHeaderTimeout: requestTimeout}
	go func() { _ = server.Serve(listener) }() // the director notices if it stops
	defer server.Close()

	actor.Say("campaigns")
	return work(ctx, actor.Node, func(token dmutex.Token) { actor.Say(stepLine, token) })
}

func direct(s *stage.Stage) error {
	worker := func(name string) stage.Role { return stage.Role{Name: name, Info: s.ReserveAddr()} }
	cast := s.Start(worker("worker-1"), worker("worker-2"), worker("worker-3"))
	for _, worker := range cast {
		worker.Cue("")
	}
	steps := newHistory()
	old, _, err := steps.follow(s)
	if err != nil {
		return err
	}
	if err := checkForwarding(s, cast, old); err != nil {
		return err
	}
	old.Kill()
	killedAt := time.Now()
	successor, firstStepAt, err := steps.follow(s)
	if err != nil {
		return err
	}
	if err := checkForwarding(s, slices.DeleteFunc(cast, func(p *stage.Process) bool { return p == old }), successor); err != nil {
		return err
	}
	s.Finish()
	fmt.Printf("%s took over from %s after %.1f s, with a greater token.\n",
		successor.Name, old.Name, firstStepAt.Sub(killedAt).Seconds())
	return nil
}

// A history checks that there is one leader at a time.
type history struct {
	highest dmutex.Token
	late    map[dmutex.Token]bool // the tokens under which a step came after a successor's
}

func newHistory() *history { return &history{late: map[dmutex.Token]bool{}} }

// follow lets leaders with new tokens take stepsEach steps. It returns who took the last, and stays at it, and when the
// first was taken.
func (h *history) follow(s *stage.Stage) (leader *stage.Process, began time.Time, err error) {
	for before, taken := h.highest, 0; ; {
		step := s.Await(nil, "works")
		var token dmutex.Token
		if _, err := fmt.Sscanf(step.Text, stepLine, &token); err != nil {
			return nil, began, err
		}
		if err := h.add(token); err != nil {
			return nil, began, err
		}
		if token > before && token == h.highest {
			if taken++; taken == 1 {
				began = time.Now()
			}
		}
		if taken == stepsEach {
			return step.From, began, nil
		}
		step.From.Resume()
	}
}

// add allows a deposed leader the one step that it had begun. Its next check must fail.
func (h *history) add(token dmutex.Token) error {
	switch {
	case token >= h.highest:
		h.highest = token
	case h.late[token]:
		return fmt.Errorf("two leaders: the work goes on with token %d after it began with %d", token, h.highest)
	default:
		h.late[token] = true
	}
	return nil
}
