package main

import (
	"strconv"
	"time"
)

const (
	groupSize      = 3
	manyGoroutines = 32
	manyNames      = 10_000
)

// A metric is one kind of figure.
type metric struct {
	name, unit string
	isCost     bool // less is better
}

// A workload is a way to run the loop, and to read a figure from it.
type workload struct {
	metric
	goroutines int
	everywhere bool // in every process; otherwise only in the first
	names      int  // as in Job
	linger     time.Duration
	figure     func([]Tally) float64
}

var (
	cold = workload{
		metric:     metric{name: "cold", unit: "µs a Lock", isCost: true},
		goroutines: 1, figure: medianWaitMicros,
	}
	repeat = workload{
		metric:     metric{name: "repeat", unit: "cycles/s"},
		goroutines: 1, names: 1, figure: cycleRate,
	}
	contended = workload{
		metric:     metric{name: "contended", unit: "hand-offs/s"},
		goroutines: 1, everywhere: true, names: 1, figure: handOffRate,
	}
	many = workload{
		metric:     metric{name: "many", unit: "cycles/s"},
		goroutines: manyGoroutines, everywhere: true, names: manyNames, figure: cycleRate,
	}
	workloads = []workload{cold, repeat, contended, many}

	// exclusion yields no figure. Its holds last long enough that a lock which does not exclude is sure to be caught.
	exclusion = workload{goroutines: 2, everywhere: true, names: 2, linger: time.Millisecond}

	killed       = metric{name: "killed", unit: "s to the next grant", isCost: true}
	stopped      = metric{name: "stopped", unit: "s to the next grant", isCost: true}
	clientKilled = metric{name: "client killed", unit: "s of a bystander's wait", isCost: true}
	leaderKilled = metric{name: "leader killed", unit: "s of a bystander's wait", isCost: true}
	idleCPU      = metric{name: "idle", unit: "% of a core", isCost: true}
)

func (w workload) goroutinesOf(process int) int {
	if process > 0 && !w.everywhere {
		return 0
	}
	return w.goroutines
}

func medianWaitMicros(tallies []Tally) float64 {
	var micros []float64
	for _, t := range tallies {
		for _, wait := range t.Waits {
			micros = append(micros, float64(wait)/float64(time.Microsecond))
		}
	}
	return samples(micros).median()
}

func cycleRate(tallies []Tally) float64 {
	return sum(tallies, func(t Tally) float64 { return float64(t.Cycles) / t.Elapsed.Seconds() })
}

func handOffRate(tallies []Tally) float64 {
	return sum(tallies, func(t Tally) float64 { return float64(t.HandOffs) / t.Elapsed.Seconds() })
}

// shareOf is the metric of the hand-offs that went to one process under contention.
func shareOf(process int) metric { return metric{name: "share " + strconv.Itoa(process), unit: "%"} }

func handOffShare(tallies []Tally, process int) float64 {
	all := sum(tallies, func(t Tally) float64 { return float64(t.HandOffs) })
	return 100 * float64(tallies[process].HandOffs) / max(all, 1)
}

func sum[T any](items []T, value func(T) float64) (total float64) {
	for _, item := range items {
		total += value(item)
	}
	return total
}
