// Cron schedules a job of 10 ms on three replicas whose clocks differ by 300 ms. Each tick's job runs once.
//
//	go run ./examples/cron
//	go run ./examples/cron -algorithm maekawa
//
// Read once.go first, which uses the lock. The rest stages the scene.
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/godmutex/go-dmutex/examples/internal/stage"
)

const (
	ticks   = 4
	period  = 500 * time.Millisecond
	jobTime = 10 * time.Millisecond
	runLine = "runs the job of tick %d"
)

// skews are how far each replica's clock is ahead.
var skews = map[string]time.Duration{
	"replica-1": -150 * time.Millisecond,
	"replica-2": 0,
	"replica-3": 150 * time.Millisecond,
}

func main() { stage.Main(direct, act) }

// act is one replica. Its brief is the time from which the ticks count.
func act(ctx context.Context, actor *stage.Actor) error {
	start, err := time.Parse(time.RFC3339Nano, actor.Brief)
	if err != nil {
		return err
	}
	skew := skews[actor.Name]
	actor.Say("has a clock that is off by %v", skew)
	for number := 1; number <= ticks; number++ {
		tick := start.Add(time.Duration(number) * period)
		time.Sleep(tick.Sub(time.Now().Add(skew)))
		ran, err := runOnce(ctx, actor.Node, tick, func() {
			actor.Say(runLine, number)
			time.Sleep(jobTime)
		})
		if err != nil {
			return err
		}
		if !ran {
			actor.Say("skips tick %d, which is taken", number)
		}
	}
	actor.Wait("is done")
	return nil
}

func direct(s *stage.Stage) error {
	cast := s.Start(stage.Role{Name: "replica-1"}, stage.Role{Name: "replica-2"}, stage.Role{Name: "replica-3"})
	start := time.Now().Format(time.RFC3339Nano)
	for _, replica := range cast {
		replica.Cue(start)
	}
	for _, replica := range cast {
		s.Await(replica, "is done")
	}
	s.Finish()

	runs := map[int][]run{}
	for _, e := range s.Timeline {
		var number int
		if _, err := fmt.Sscanf(e.Text, runLine, &number); err == nil {
			runs[number] = append(runs[number], run{leaseLost: e.From.Stats().Lapses > 0})
		}
	}
	repeats, err := verify(runs)
	switch {
	case err != nil:
		return err
	case repeats > 0:
		fmt.Printf("A replica stalled and lost its lease, which ends its MinHold. That allowed %d more runs.\n", repeats)
		fmt.Printf("Each of the %d ticks ran, and otherwise once.\n", ticks)
	default:
		fmt.Printf("Each of the %d ticks ran once.\n", ticks)
	}
	return nil
}

// A run is one execution of a tick's job.
type run struct {
	leaseLost bool // by the replica, at some time
}

// verify checks the runs of each tick, and counts the repeats that a lost lease explains.
func verify(runs map[int][]run) (repeats int, err error) {
	for number := 1; number <= ticks; number++ {
		allowed := 1
		for _, r := range runs[number] {
			if r.leaseLost {
				allowed++
			}
		}
		count := len(runs[number])
		if count == 0 || count > allowed {
			return 0, fmt.Errorf("the job of tick %d ran %d times", number, count)
		}
		repeats += count - 1
	}
	return repeats, nil
}
