// Semaphore has nine goroutines in three processes call an API that takes four calls at once. The API checks that it
// gets four, and never five.
//
//	go run ./examples/semaphore
//	go run ./examples/semaphore -algorithm token-ring
//
// Read call.go first, which uses the semaphore. The rest stages the scene.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"sync"

	"github.com/godmutex/go-dmutex/examples/internal/stage"
)

const (
	callersEach = 3 // in one process
	callsEach   = 2 // of one caller
	doneLine    = "is done"
)

func main() { stage.Main(direct, act) }

func act(ctx context.Context, actor *stage.Actor) error {
	var speaking sync.Mutex
	var callers sync.WaitGroup
	errs := make([]error, callersEach)
	for caller := range callersEach {
		callers.Go(func() {
			for range callsEach {
				var slot int
				if slot, errs[caller] = call(ctx, actor.Node, actor.Brief); errs[caller] != nil {
					return
				}
				speaking.Lock()
				actor.Say("has made a call with slot %d", slot)
				speaking.Unlock()
			}
		})
	}
	callers.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	actor.Wait(doneLine)
	return nil
}

func direct(s *stage.Stage) error {
	api := newAPI()
	server := httptest.NewServer(api)
	defer server.Close()

	cast := s.Start(stage.Role{Name: "shop-1"}, stage.Role{Name: "shop-2"}, stage.Role{Name: "shop-3"})
	for _, shop := range cast {
		shop.Cue(server.URL)
	}
	for _, shop := range cast {
		s.Await(shop, doneLine)
	}
	s.Finish()

	calls := len(cast) * callersEach * callsEach
	if err := api.check(calls); err != nil {
		return err
	}
	fmt.Printf("The API had %d calls: %d at once, and never more.\n", calls, limit)
	return nil
}
