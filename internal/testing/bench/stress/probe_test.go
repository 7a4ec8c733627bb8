//go:build linux

package stress

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sync/errgroup"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/testing/chaos"
)

const probeInterval = 20 * time.Millisecond

// waits are what probes have seen.
type waits struct {
	Longest time.Duration
	Late    time.Duration // the most that a probe's timer was
}

func worst(all []waits) (w waits) {
	for _, one := range all {
		w = waits{Longest: max(w.Longest, one.Longest), Late: max(w.Late, one.Late)}
	}
	return w
}

// A probe locks and tries free names, as the package's comment describes.
type probe struct {
	stop       chan struct{}
	goroutines errgroup.Group

	mu    sync.Mutex
	waits waits
}

func (p *probe) run(node *dmutex.Node) error {
	for isTry := false; ; isTry = !isTry {
		due := time.Now().Add(probeInterval)
		select {
		case <-p.stop:
			return nil
		case <-time.After(probeInterval):
		}
		p.note(waits{Late: time.Since(due)})
		var options []dmutex.Option
		if isTry {
			options = append(options, dmutex.MaxWait(0))
		}
		p.goroutines.Go(func() error {
			asked := time.Now()
			err := lockAndUnlock(node, newName(), options...)
			p.note(waits{Longest: time.Since(asked)})
			return err
		})
	}
}

func (p *probe) note(w waits) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waits = worst([]waits{p.waits, w})
}

// runningProbe is this process's.
var runningProbe *probe

var startProbe = chaos.NewCall(func(node *dmutex.Node, _ none) (none, error) {
	p := &probe{stop: make(chan struct{})}
	p.goroutines.Go(func() error { return p.run(node) })
	runningProbe = p
	return none{}, nil
})

// stopProbe returns when every request has been answered, and fails if one was refused.
var stopProbe = chaos.NewCall(func(*dmutex.Node, none) (waits, error) {
	close(runningProbe.stop)
	err := runningProbe.goroutines.Wait()
	return runningProbe.waits, err
})

// probeDuring runs a probe in each of the members for as long as a scene lasts.
func probeDuring(g *chaos.Group, members []int, scene func()) waits {
	startProbe.OnEach(g, members, none{})
	scene()
	return worst(stopProbe.OnEach(g, members, none{}))
}

// Ricart-Agrawala needs every member, so this pause must show. A probe that missed it would pass every benchmark.
func TestProbeSeesAStall(t *testing.T) {
	const pause = time.Second
	g := chaos.Start(t, chaos.Config{
		Members: 2, Store: startEtcd(t), Algorithm: dmutex.RicartAgrawala, Lease: time.Minute,
	})
	settle(g)
	seen := probeDuring(g, []int{0}, func() {
		g.Pause(1)
		time.Sleep(pause)
		g.Resume(1)
	})
	assert.Greater(t, seen.Longest+seen.Late, pause/2)
}
