package sim

import (
	"testing"
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// A request for "a" and "b" cannot succeed while its member has a lost hold of "b", which may never be released. The
// member's other requests for "a" must not queue behind it.
func TestAWaiterThatALostHoldBarsKeepsNobodyOut(t *testing.T) {
	for name, asksBeforeTheLoss := range map[string]bool{"asked before the loss": true, "asked after it": false} {
		t.Run(name, func(t *testing.T) {
			script(t, outside(3), func(g *group) {
				p, other, alsoB := g.at(1), g.at(2), engine.Options{Also: []string{"b"}}
				lost := g.hold(p, "b")
				var barred *request
				if asksBeforeTheLoss {
					barred = g.queue(p, "a", alsoB)
				}
				p.expire()
				g.settle(2)
				if !asksBeforeTheLoss {
					barred = g.queue(p, "a", alsoB)
				}

				g.take(p, "a", try).release()
				g.hold(p, "a").release()

				// The barred request is no writer in waiting either, so it does not turn readers away.
				reader := g.take(other, "a", shared)
				g.take(p, "a", engine.Options{Shared: true, Limited: true}).release()
				reader.release()

				hold := g.hold(p, "a")
				lost.release()
				g.run(g.judge.reach())
				g.handOn(hold, barred)
			})
		})
	}
}

func TestABarredWaiterGoesOnHoweverLittleAnEventMayDo(t *testing.T) {
	s := outside(3)
	s.Limits.VisitsPerEvent, s.stepDelay = 1, time.Millisecond
	termsScript(t, s, func(g *group) {
		p := g.at(1)
		lost := g.hold(p, "b")
		p.expire()
		g.settle(2)
		barred := g.queue(p, "a", engine.Options{Also: []string{"b"}})
		lost.release()
		g.await(promptly, barred.held)
	})
}
