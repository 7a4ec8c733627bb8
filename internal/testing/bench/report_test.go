package main

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
)

func TestTargetsAreRatiosOfTheMediansThatTheRunHas(t *testing.T) {
	r := newResults()
	for _, micros := range []float64{900, 30, 20} {
		r.add(standard, cold.metric, micros)
	}
	r.add(roundTrip, cold.metric, 25)
	r.add(overTLS, cold.metric, 45)
	r.add(standard, many.metric, 50_000)
	r.add(peers[0], many.metric, 1000)
	r.add(peers[2], many.metric, 10_000)
	r.add(standard, repeat.metric, 1e6) // with no peer to compare
	r.add(standard, killed, 5.5)
	r.add(standard, stopped, math.Inf(1))

	_, table, _ := strings.Cut(comparisonTables(options{}, r), "## Targets\n\n")
	assert.Equal(t, `| Ratio | Measured | Target | Result |
|---|--:|--:|--:|
| cold: dmutex centralized ÷ TCP round trip | 1.2 | ≤ 1.3 | met |
| many: dmutex centralized ÷ best peer (Redis ×1) | 5 | ≥ 10 | **missed** |
| holder killed: dmutex centralized ÷ lease | 1.1 | ≤ 1.5 | met |
| holder stopped: dmutex centralized ÷ lease | never | ≤ 1.5 | **missed** |
| cold: dmutex over TLS ÷ dmutex centralized | 1.5 | ≤ 1.25 | **missed** |

`, table)
}

func TestNumbersHaveThreeDigits(t *testing.T) {
	for value, text := range map[float64]string{0: "0", 0.012345: "0.0123", 45.67: "45.7", 999.9: "1,000", 7894321: "7,890,000"} {
		assert.Equal(t, text, number(value))
	}
}

func TestSimulatedRowsAreReadByColumnName(t *testing.T) {
	header, row := "algorithm,members", "maekawa,250"
	for _, m := range scaleMetrics {
		if m.column != "" {
			header, row = m.column+","+header, "1.5,"+row
		}
	}
	rows, err := parseSimulated(strings.NewReader(header + "\n" + row))
	require.NoError(t, err)
	require.Len(t, rows, 1)
	assert.Equal(t, dmutex.Maekawa, rows[0].algorithm)
	assert.Contains(t, scaleTable(rows), "| maekawa | 250 | 1.5 | 1.5 |")

	_, err = parseSimulated(strings.NewReader("algorithm,members\nmaekawa,250"))
	assert.ErrorContains(t, err, `row 1: no number in column "`+lockMessages.column)
}

func TestTheSimulatorsOwnTableIsRead(t *testing.T) {
	rows, err := readSimulated("../../../docs/scale-simulated.csv")
	require.NoError(t, err)
	require.Equal(t, 1000, rows[len(rows)-1].members)
}
