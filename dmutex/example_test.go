package dmutex_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/transport"
)

// Three members add to a counter under one lock. They share a process here; Join makes a member of each process.
func Example() {
	nodes, err := dmutex.Local(3, dmutex.Config{})
	if err != nil {
		log.Fatal(err)
	}
	counter := 0
	var members sync.WaitGroup
	for _, node := range nodes {
		defer node.Close()
		members.Go(func() {
			mu := node.Mutex("counter")
			for range 100 {
				mu.Lock()
				counter++
				mu.Unlock()
			}
		})
	}
	members.Wait()
	fmt.Println(counter)
	// Output: 300
}

// Every process listens, and joins with the same Group and Voters. This group has one voter; three are usual.
func ExampleJoin() {
	tcp, err := transport.ListenTCP("127.0.0.1:0", transport.TCPConfig{}) // between machines, set Secret or TLS
	if err != nil {
		log.Fatal(err)
	}
	node, err := dmutex.Join(context.Background(), dmutex.Config{
		Group:     "billing",
		Transport: tcp,
		Voters:    []string{tcp.Addr()},
		Lease:     time.Second, // a new group takes one Lease to start
	})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	mu := node.Mutex("invoices")
	mu.Lock()
	defer mu.Unlock()
	fmt.Println("locked")
	// Output: locked
}

// With an outside store there are no voters, and members come and go freely. The packages below dmutex/store have
// stores for etcd, ZooKeeper and PostgreSQL.
func ExampleJoin_outsideStore() {
	network, records := transport.NewNetwork(), store.NewMemory()
	for _, addr := range []string{"first", "second"} {
		endpoint, err := network.Listen(addr)
		if err != nil {
			log.Fatal(err)
		}
		node, err := dmutex.Join(context.Background(), dmutex.Config{Group: "billing", Transport: endpoint, Store: records})
		if err != nil {
			log.Fatal(err)
		}
		defer node.Close()
		fmt.Println(node.Addr(), "joined a group of", node.Stats().Members)
	}
	// Output:
	// first joined a group of 1
	// second joined a group of 2
}

func ExampleAlgorithm_UnmarshalText() {
	var algorithm dmutex.Algorithm // flag.TextVar and encoding/json parse it too
	if err := algorithm.UnmarshalText([]byte("Ricart-Agrawala")); err != nil {
		log.Fatal(err)
	}
	fmt.Println(algorithm, algorithm == dmutex.RicartAgrawala)
	// Output: ricart-agrawala true
}

func ExampleMutex_TryLock() {
	node, other, closeBoth := twoExampleMembers()
	defer closeBoth()

	if mu := node.Mutex("compaction"); mu.TryLock() {
		defer mu.Unlock()
		fmt.Println("compacting")
	}

	if !other.Mutex("compaction").TryLock() {
		fmt.Println("the other member skips it")
	}
	// Output:
	// compacting
	// the other member skips it
}

func ExampleRWMutex() {
	node, other, closeBoth := twoExampleMembers()
	defer closeBoth()

	prices := node.RWMutex("prices")
	prices.RLock()
	defer prices.RUnlock()

	theirs := other.RWMutex("prices")
	fmt.Println("a writer gets in:", theirs.TryLock())
	if theirs.TryRLock() {
		defer theirs.RUnlock()
		fmt.Println("a second reader does")
	}
	// Output:
	// a writer gets in: false
	// a second reader does
}

func ExampleNode_Do() {
	node, _, closeBoth := twoExampleMembers()
	defer closeBoth()
	ctx := context.Background()

	err := node.Do(ctx, "invoices", func(ctx context.Context, _ dmutex.Token) error {
		for _, customer := range []string{"north", "south"} {
			if err := ctx.Err(); err != nil { // the lock is lost, or the node is shutting down
				return err
			}
			fmt.Println("billed", customer)
		}
		return nil
	})
	if errors.Is(err, dmutex.ErrLost) {
		fmt.Println("another member may have had the lock meanwhile")
	}
	// Output:
	// billed north
	// billed south
}

func ExampleNode_Acquire() {
	node, _, closeBoth := twoExampleMembers()
	defer closeBoth()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	hold, err := node.Acquire(ctx, "invoices")
	cancel() // the context bounds the wait, and not the hold
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println("held:", hold.Err())
	fmt.Println("release:", hold.Release())
	fmt.Println("afterwards:", hold.Err())
	// Output:
	// held: <nil>
	// release: <nil>
	// afterwards: context canceled
}

func ExampleNode_Lead() {
	node, _, closeBoth := twoExampleMembers()
	defer closeBoth()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	sweep := func(context.Context, dmutex.Token) {
		fmt.Println("sweeping")
		stop() // the example needs only one round
	}

	err := node.Lead(ctx, "sweeper", func(ctx context.Context, token dmutex.Token) error {
		for ctx.Err() == nil {
			sweep(ctx, token)
			select {
			case <-ctx.Done():
			case <-time.After(time.Minute):
			}
		}
		return ctx.Err()
	})
	fmt.Println(err)
	// Output:
	// sweeping
	// context canceled
}

// Shutdown ends the contexts of the holds, and keeps the holds valid while their work winds down.
func ExampleNode_Shutdown() {
	node, _, closeBoth := twoExampleMembers()
	defer closeBoth()

	hold, err := node.Acquire(context.Background(), "invoices")
	if err != nil {
		log.Print(err)
		return
	}
	go func() {
		<-hold.Context().Done()
		fmt.Println("told to stop:", context.Cause(hold.Context()))
		fmt.Println("still valid:", hold.Err() == nil)
		_ = hold.Release()
	}()
	fmt.Println("shutdown:", node.Shutdown(context.Background()))
	// Output:
	// told to stop: dmutex: the node is closed
	// still valid: true
	// shutdown: <nil>
}

// twoExampleMembers returns a group of two, each of which would be a process of its own in a real program.
func twoExampleMembers() (node, other *dmutex.Node, closeBoth func()) {
	nodes, err := dmutex.Local(2, dmutex.Config{})
	if err != nil {
		log.Fatal(err)
	}
	return nodes[0], nodes[1], func() { _, _ = nodes[0].Close(), nodes[1].Close() }
}
