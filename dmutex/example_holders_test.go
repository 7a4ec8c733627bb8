package dmutex_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
)

// exampleReplica returns a group of one, which does not log its losses.
func exampleReplica() *dmutex.Node {
	nodes, err := dmutex.Local(1, dmutex.Config{Info: "http://10.0.0.1:8080", OnLost: func(string, error) {}})
	if err != nil {
		log.Fatal(err)
	}
	return nodes[0]
}

func ExampleSemaphore() {
	node, ctx := exampleReplica(), context.Background()
	defer node.Close()
	callAPI := func(_ context.Context, slot int) error {
		fmt.Println("calling with slot", slot)
		return nil
	}

	api := node.Semaphore("payments-api", 4)
	err := api.Do(ctx, func(ctx context.Context, hold *dmutex.Hold) error {
		return callAPI(ctx, hold.Slot())
	}, dmutex.Note("order 4711"))
	fmt.Println(err)
	// Output:
	// calling with slot 0
	// <nil>
}

func ExampleNode_Holders() {
	node, ctx := exampleReplica(), context.Background()
	defer node.Close()
	hold, err := node.Acquire(ctx, "invoices", dmutex.Note("job 8812"))
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = hold.Release() }()

	holders, err := node.Holders(ctx, "invoices")
	fmt.Println(holders[0].Info, holders[0].Note, err)
	// Output: http://10.0.0.1:8080 job 8812 <nil>
}

func ExampleNode_Watch() {
	node := exampleReplica()
	defer node.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		_ = node.Lead(ctx, "sweeper", func(ctx context.Context, _ dmutex.Token) error {
			<-ctx.Done()
			return nil
		})
	}()

	var leader atomic.Pointer[string] // the leader's Config.Info, or nil while none is known
	go func() {
		for holders, err := range node.Watch(ctx, "sweeper") {
			if err == nil && len(holders) > 0 {
				leader.Store(&holders[0].Info)
			} else {
				leader.Store(nil)
			}
		}
	}()

	for leader.Load() == nil {
		time.Sleep(time.Millisecond)
	}
	fmt.Println("forward to", *leader.Load())
	// Output: forward to http://10.0.0.1:8080
}

func ExampleMaxHold() {
	node, ctx := exampleReplica(), context.Background()
	defer node.Close()
	const longestExport = 10 * time.Millisecond
	export := func(ctx context.Context, _ dmutex.Token) error {
		<-ctx.Done()
		return ctx.Err()
	}

	err := node.Do(ctx, "export", export, dmutex.MaxHold(longestExport))
	if errors.Is(err, dmutex.ErrRevoked) {
		fmt.Println("the export took too long, and the lock has moved on")
	}
	// Output: the export took too long, and the lock has moved on
}

func revokeOlderThan(ctx context.Context, node *dmutex.Node, name string, age time.Duration) error {
	holders, err := node.Holders(ctx, name)
	for _, holder := range holders {
		if holder.Age < age {
			continue
		}
		// ErrNotHeld means that it has ended meanwhile. Its successor has another token, and is left alone.
		if err := node.Revoke(ctx, name, holder.Token); err != nil && !errors.Is(err, dmutex.ErrNotHeld) {
			return err
		}
	}
	return err
}

func ExampleNode_Revoke() {
	node, ctx := exampleReplica(), context.Background()
	defer node.Close()
	stuck, err := node.Acquire(ctx, "export")
	if err != nil {
		log.Print(err)
		return
	}

	fmt.Println(revokeOlderThan(ctx, node, "export", 0))
	fmt.Println(stuck.Release())
	// Output:
	// <nil>
	// dmutex: the lock was lost: it was revoked by "local-1"
}
