package dmutex_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
)

func ExampleShared() {
	node, other, closeBoth := twoExampleMembers()
	defer closeBoth()
	ctx := context.Background()
	readPrices := func(ctx context.Context, _ dmutex.Token) error {
		return other.Do(ctx, "prices", func(context.Context, dmutex.Token) error {
			fmt.Println("two members read at once")
			return nil
		}, dmutex.Shared())
	}

	err := node.Do(ctx, "prices", readPrices, dmutex.Shared())
	fmt.Println(err)
	// Output:
	// two members read at once
	// <nil>
}

func ExampleMaxWait() {
	node, other, closeBoth := twoExampleMembers()
	defer closeBoth()
	ctx := context.Background()
	theirs := other.Mutex("compaction")
	theirs.Lock()
	defer theirs.Unlock()
	compact := func(context.Context, dmutex.Token) error { return nil }

	switch err := node.Do(ctx, "compaction", compact, dmutex.MaxWait(50*time.Millisecond)); {
	case errors.Is(err, dmutex.ErrBusy):
		fmt.Println("somebody else has the lock")
	case errors.Is(err, dmutex.ErrNoQuorum):
		fmt.Println("this member is out of touch, and cannot tell")
	case err != nil:
		fmt.Println("failed:", err)
	}
	// Output: somebody else has the lock
}

// Transfers in opposite directions do not deadlock.
func ExampleAlso() {
	node, other, closeBoth := twoExampleMembers()
	defer closeBoth()
	ctx := context.Background()
	balances := map[string]int{"checking": 1000, "savings": 1000}

	transfer := func(node *dmutex.Node, from, to string, amount int) error {
		return node.Do(ctx, "account/"+from, func(context.Context, dmutex.Token) error {
			balances[from] -= amount
			balances[to] += amount
			return nil
		}, dmutex.Also("account/"+to))
	}

	var both sync.WaitGroup
	var errs [2]error
	both.Go(func() { errs[0] = transfer(node, "checking", "savings", 300) })
	both.Go(func() { errs[1] = transfer(other, "savings", "checking", 100) })
	both.Wait()
	fmt.Println(balances, errors.Join(errs[:]...))
	// Output: map[checking:800 savings:1200] <nil>
}

// Each replica calls at the tick by its own clock. The second comes when the job is over, and does not run it again.
func ExampleMinHold() {
	early, late, closeBoth := twoExampleMembers()
	defer closeBoth()
	ctx := context.Background()
	tick := time.Date(2026, time.March, 1, 6, 0, 0, 0, time.UTC)
	sendReport := func(context.Context, dmutex.Token) error {
		fmt.Println("sent the report")
		return nil
	}

	for _, node := range []*dmutex.Node{early, late} {
		name := "report/" + tick.UTC().Format(time.RFC3339)
		err := node.Do(ctx, name, sendReport, dmutex.MaxWait(0), dmutex.MinHold(10*time.Minute))
		if errors.Is(err, dmutex.ErrBusy) {
			fmt.Println("another replica has this tick")
		} else if err != nil {
			log.Print(err)
		}
	}
	// Output:
	// sent the report
	// another replica has this tick
}
