package dmutextest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/dmutextest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func ExampleExpire() {
	nodes, err := dmutex.Local(1, dmutex.Config{OnLost: func(string, error) {}}) // by default a loss is logged
	if err != nil {
		log.Fatal(err)
	}
	node := nodes[0]
	defer node.Close()

	err = node.Do(context.Background(), "invoices", func(ctx context.Context, _ dmutex.Token) error {
		dmutextest.Expire(node)
		fmt.Println("the context says:", context.Cause(ctx))
		return nil
	})
	fmt.Println("Do says:", err)
	// Output:
	// the context says: dmutex: the lock was lost
	// Do says: dmutex: the lock was lost
}

// exportAll stands for the code under test: an hour's work, which stops when its context ends.
func exportAll(ctx context.Context, node *dmutex.Node) error {
	return node.Do(ctx, "export", func(ctx context.Context, _ dmutex.Token) error {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Hour):
			return nil
		}
	})
}

func TestExportStopsWhenItsLockIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes, err := dmutex.Local(2, dmutex.Config{OnLost: func(string, error) {}})
		if err != nil {
			t.Fatal(err)
		}
		for _, node := range nodes {
			defer node.Close()
		}

		outcome := make(chan error, 1)
		go func() { outcome <- exportAll(t.Context(), nodes[0]) }() // an hour's work under a lock
		time.Sleep(10 * time.Minute)                                // takes no real time
		dmutextest.Expire(nodes[0])

		if err := <-outcome; !errors.Is(err, dmutex.ErrLost) || !errors.Is(err, context.Canceled) {
			t.Errorf("the export should stop for the loss, and returned %v", err)
		}
		if err := exportAll(t.Context(), nodes[1]); err != nil {
			t.Errorf("the other member should take over, and returned %v", err)
		}
	})
}

func ExampleIsolate() {
	nodes, err := dmutex.Local(1, dmutex.Config{})
	if err != nil {
		log.Fatal(err)
	}
	node := nodes[0]
	defer node.Close()

	heal := dmutextest.Isolate(node)
	_, err = node.Acquire(context.Background(), "invoices", dmutex.MaxWait(0))
	fmt.Println("no quorum:", errors.Is(err, dmutex.ErrNoQuorum))

	heal()
	mu := node.Mutex("invoices")
	mu.Lock()
	defer mu.Unlock()
	fmt.Println("after healing:", node.Err())
	// Output:
	// no quorum: true
	// after healing: <nil>
}
