package main

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"

	"github.com/godmutex/go-dmutex/internal/testing/bench/chart"
)

func (m metric) heading() string { return m.name + ", " + m.unit }

func machine() string {
	return fmt.Sprintf("%d cores, %s/%s, %s", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
}

// comparisonTables reports a run that has passed its checks.
func comparisonTables(o options, r *results) string {
	var d document
	d.paragraph("%s. No holds overlapped, and no healthy member of dmutex lost a lease.", machine())
	if o.delay > 0 {
		d.paragraph("Every packet was delayed by %v.", o.delay)
	}
	writeSpeed(&d, o, r)

	writeFaults(&d, o, r, fmt.Sprintf("Failover: seconds, with a lease of %v (trials: %d; never: not in %v)", lease, o.trials, neverAfter),
		killed, stopped)
	writeFaults(&d, o, r, fmt.Sprintf("Bystander: the longest wait for a free name, in seconds (trials: %d)", o.trials),
		clientKilled, leaderKilled)

	var rows [][]string
	for _, s := range r.measured(o.systems, idleCPU) {
		rows = append(rows, []string{s.label, number(r.median(s, idleCPU))})
	}
	d.table("Idle", []string{"System", "busiest member, " + idleCPU.unit}, rows)

	if o.delay == 0 {
		writeTargets(&d, targets(r))
	}
	return d.String()
}

func writeTargets(d *document, all []target) {
	var rows [][]string
	for _, t := range all {
		relation, verdict := "≥ ", "**missed**"
		if t.atMost {
			relation = "≤ "
		}
		if t.met() {
			verdict = "met"
		}
		rows = append(rows, []string{t.what, number(t.value), relation + number(t.bound), verdict})
	}
	d.table("Targets", []string{"Ratio", "Measured", "Target", "Result"}, rows)
}

func writeFaults(d *document, o options, r *results, title string, faults ...metric) {
	header := []string{"System"}
	for _, fault := range faults {
		header = append(header, fault.name+", median", fault.name+", worst")
	}
	var rows [][]string
	for _, s := range r.measured(o.systems, faults...) {
		row := []string{s.label}
		for _, fault := range faults {
			row = append(row, number(r.median(s, fault)), number(slices.Max(r.of(s, fault))))
		}
		rows = append(rows, row)
	}
	d.table(title, header, rows)
}

func writeSpeed(d *document, o options, r *results) {
	header := []string{"System"}
	var metrics []metric
	for _, w := range o.workloads {
		header, metrics = append(header, w.heading()), append(metrics, w.metric)
		if w.metric == contended.metric {
			header = append(header, "shares, %")
		}
	}
	var rows [][]string
	for _, s := range r.measured(withFloor(o.systems), metrics...) {
		row := []string{s.label}
		for _, m := range metrics {
			if row = append(row, withSpread(r.of(s, m))); m == contended.metric {
				row = append(row, shareCell(shares(r, s)))
			}
		}
		rows = append(rows, row)
	}
	d.table(fmt.Sprintf("Speed: medians ± half the range (rounds: %d of %v)", o.rounds, o.duration), header, rows)
}

func withSpread(s samples) string {
	median := s.median()
	if len(s) < 2 || median == 0 {
		return number(median)
	}
	return fmt.Sprintf("%s ±%.0f%%", number(median), 50*(slices.Max(s)-slices.Min(s))/median)
}

func shareCell(percent []float64) string {
	var cells []string
	for _, p := range percent {
		if !math.IsNaN(p) {
			cells = append(cells, number(math.Round(p)))
		}
	}
	return strings.Join(cells, "/")
}

func withFloor(systems []system) []system { return slices.Concat(systems, floors) }

func comparisonChart(o options, r *results) []byte {
	var panels []chart.Panel
	for _, m := range []metric{cold.metric, repeat.metric, contended.metric, many.metric, killed, stopped, clientKilled, leaderKilled} {
		dots := chart.Dots{Title: m.heading() + " (more is better)"}
		if m.isCost {
			dots.Title = m.heading() + " (less is better)"
		}
		for _, s := range r.measured(withFloor(o.systems), m) {
			color := chart.Orange
			switch s.spec.Driver {
			case kindDmutex:
				color = chart.Blue
			case kindFloor:
				color = chart.Gray
			}
			value := r.median(s, m)
			dots.Rows = append(dots.Rows, chart.Dot{Label: s.label, Value: value, Text: number(value), Color: color})
		}
		if dots.Rows != nil {
			panels = append(panels, dots)
		}
	}
	return chart.SVG("dmutex beside its peers: three client processes on loopback, "+machine(), []chart.Key{
		{Label: "dmutex", Color: chart.Blue}, {Label: "peers", Color: chart.Orange}, {Label: "bare TCP", Color: chart.Gray},
	}, panels)
}
