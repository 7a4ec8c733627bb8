package dmutex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/transport"
)

// localPatience bounds Local, which takes milliseconds unless it is given a store that does not work.
const localPatience = time.Minute

// Local returns a group of n members in this process, ready to lock, for tests and for programs that run alone. The
// caller closes each. It works under testing/synctest.
//
// A zero Config will do. Local supplies the transports, and a Group and an in-memory Store if cfg has none. Under
// Centralized, the last member is the coordinator.
func Local(n int, cfg Config) ([]*Node, error) {
	switch {
	case n < 1 || n > membership.MaxMembers:
		return nil, fmt.Errorf("dmutex: Local was asked for %d members: use between 1 and %d", n, membership.MaxMembers)
	case cfg.Transport != nil || len(cfg.Voters) > 0 || cfg.Witness:
		return nil, errors.New("dmutex: Local makes its own transports and has no voters: " +
			"leave out Config.Transport, Config.Voters and Config.Witness, or use Join")
	}
	cfg.Group = cmp.Or(cfg.Group, "local")
	if cfg.Store == nil {
		cfg.Store = store.NewMemory()
	}

	ctx, cancel := context.WithTimeout(context.Background(), localPatience)
	defer cancel()
	network := transport.NewNetwork()
	nodes, errs := make([]*Node, n), make([]error, n)
	var joins sync.WaitGroup
	for i := range nodes {
		joins.Go(func() {
			cfg := cfg
			// Padded, so that the order of the addresses, which is that of the ring, is that of the nodes.
			if cfg.Transport, errs[i] = network.Listen(fmt.Sprintf("local-%0*d", len(strconv.Itoa(n)), i+1)); errs[i] == nil {
				nodes[i], errs[i] = join(ctx, cfg, joinOptions{founders: n, ownTransport: true})
			}
		})
	}
	joins.Wait()

	if err := cmp.Or(errs...); err != nil {
		for _, node := range nodes {
			if node != nil {
				_ = node.Close() // err says more
			}
		}
		return nil, err
	}
	return nodes, nil
}
