package main

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/godmutex/go-dmutex/internal/testing/bench/chart"
)

// seriesOf returns the rows of one algorithm and one origin, in order of size.
func seriesOf(rows []scaleRow, algorithm system, simulated bool) []scaleRow {
	rows = slices.DeleteFunc(slices.Clone(rows), func(row scaleRow) bool {
		return row.algorithm != algorithm.spec.Algorithm || row.simulated != simulated
	})
	slices.SortFunc(rows, func(a, b scaleRow) int { return cmp.Compare(a.members, b.members) })
	return rows
}

func scaleTable(rows []scaleRow) string {
	var d document
	d.paragraph("%s.", machine())
	for _, simulated := range []bool{false, true} {
		title, metrics := "Real processes, on etcd", scaleMetrics
		if simulated {
			title = "Simulated"
			metrics = slices.DeleteFunc(slices.Clone(metrics), func(m scaleMetric) bool { return m.column == "" })
		}
		header := []string{"Algorithm", "members"}
		for _, m := range metrics {
			header = append(header, m.heading)
		}
		var lines [][]string
		for _, a := range algorithms {
			for _, row := range seriesOf(rows, a, simulated) {
				line := []string{a.name, strconv.Itoa(row.members)}
				for _, m := range metrics {
					line = append(line, number(row.figures[m]))
				}
				lines = append(lines, line)
			}
		}
		d.table(title, header, lines)
	}
	return d.String()
}

func scaleChart(rows []scaleRow) []byte {
	colors := []chart.Color{chart.Blue, chart.Orange, chart.Green, chart.Purple}
	var legend []chart.Key
	for i, a := range algorithms {
		legend = append(legend, chart.Key{Label: a.name, Color: colors[i]})
	}
	legend = append(legend,
		chart.Key{Label: "real processes", Color: chart.Gray}, chart.Key{Label: "simulated", Color: chart.Gray, Hollow: true})

	var panels []chart.Panel
	for _, m := range scaleMetrics {
		lines := chart.Lines{Title: m.heading, XLabel: "members"}
		for i, a := range algorithms {
			for _, simulated := range []bool{true, false} {
				series := chart.Series{Color: colors[i], Hollow: simulated}
				for _, row := range seriesOf(rows, a, simulated) {
					if value, ok := row.figures[m]; ok {
						series.X, series.Y = append(series.X, float64(row.members)), append(series.Y, value)
					}
				}
				lines.Series = append(lines.Series, series)
			}
		}
		panels = append(panels, lines)
	}
	return chart.SVG("dmutex as the group grows: "+machine(), legend, panels)
}
