package main

import (
	"fmt"
	"math"
	"slices"
)

// A target bounds a ratio of figures from one run.
type target struct {
	what   string
	value  float64
	bound  float64
	atMost bool
}

func (t target) met() bool {
	if t.atMost {
		return t.value <= t.bound
	}
	return t.value >= t.bound
}

// targets returns those for which the run has the figures.
func targets(r *results) []target {
	var all []target
	ratio := func(m metric, s, base system, bound float64) {
		what := fmt.Sprintf("%s: %s ÷ %s", m.name, s.label, base.label)
		all = append(all, target{what, r.median(s, m) / r.median(base, m), bound, m.isCost})
	}
	overBestPeer := func(w workload, bound float64) {
		best := r.fastest(peers, w.metric)
		best.label = "best peer (" + best.label + ")"
		ratio(w.metric, standard, best, bound)
		for _, s := range algorithms[1:] {
			ratio(w.metric, s, best, 1)
		}
	}
	nearStandard := func(s system, tolerance float64) {
		for _, w := range workloads {
			if w.isCost {
				ratio(w.metric, s, standard, 1+tolerance)
			} else {
				ratio(w.metric, s, standard, 1-tolerance)
			}
		}
	}

	ratio(cold.metric, standard, roundTrip, 1.3)
	ratio(cold.metric, standard, onePostgres, 1)
	overBestPeer(repeat, 300)
	overBestPeer(contended, 2.5)
	best := r.fastest(algorithms, contended.metric)
	best.label = "best algorithm (" + best.name + ")"
	ratio(contended.metric, best, relay, 0.6)
	all = append(all, target{
		what: "contended: " + standard.label + ", smallest share", value: slices.Min(shares(r, standard)) / 100, bound: 0.25,
	})
	overBestPeer(many, 10)
	for _, fault := range []metric{killed, stopped} {
		what := fmt.Sprintf("holder %s: %s ÷ lease", fault.name, standard.label)
		all = append(all, target{what, r.median(standard, fault) / lease.Seconds(), 1.5, true})
	}
	for _, peer := range peers {
		ratio(clientKilled, standard, peer, 1)
		ratio(leaderKilled, standard, peer, 1)
	}
	all = append(all, target{"idle: " + standard.label + ", " + idleCPU.unit, r.median(standard, idleCPU), 0.25, true})
	for _, w := range workloads {
		ratio(w.metric, asClient, threeEtcds, 1)
	}
	nearStandard(overTLS, 0.25)
	for _, s := range stores {
		nearStandard(s, 0.1) // as fast, but for the noise between two groups that run the same code
	}
	return slices.DeleteFunc(all, func(t target) bool { return math.IsNaN(t.value) })
}

// shares returns the percentage of the hand-offs that each process got.
func shares(r *results, s system) []float64 {
	percent := make([]float64, groupSize)
	for i := range percent {
		percent[i] = r.median(s, shareOf(i))
	}
	return percent
}
