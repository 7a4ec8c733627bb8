package main

import (
	"math"
	"slices"
	"sync"
)

// samples are the values that one figure took. An event that never came is +Inf.
type samples []float64

// median returns NaN for no samples, so that whatever is computed from a missing figure is missing too.
func (s samples) median() float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// results are the samples of a run. They are safe for concurrent use.
type results struct {
	mu      sync.Mutex
	samples map[resultKey]samples
}

type resultKey struct{ system, metric string }

func newResults() *results { return &results{samples: map[resultKey]samples{}} }

func (r *results) add(s system, m metric, value float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := resultKey{s.name, m.name}
	r.samples[key] = append(r.samples[key], value)
}

func (r *results) of(s system, m metric) samples {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.samples[resultKey{s.name, m.name}]
}

func (r *results) median(s system, m metric) float64 { return r.of(s, m).median() }

// measured returns the systems that have a figure for any of the metrics.
func (r *results) measured(systems []system, metrics ...metric) []system {
	return slices.DeleteFunc(slices.Clone(systems), func(s system) bool {
		return !slices.ContainsFunc(metrics, func(m metric) bool { return r.of(s, m) != nil })
	})
}

// fastest returns the system with the highest rate. If none was measured, it returns one that has no figures.
func (r *results) fastest(systems []system, m metric) (best system) {
	for i, s := range r.measured(systems, m) {
		if i == 0 || r.median(s, m) > r.median(best, m) {
			best = s
		}
	}
	return best
}
