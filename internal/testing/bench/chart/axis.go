package chart

import (
	"math"
	"strconv"
)

// An axis maps values to positions. It is logarithmic if the values are positive and span over a decade, and otherwise
// linear from zero.
type axis struct {
	ticks       []float64
	logarithmic bool
	from, to    float64 // the positions of the first and the last tick
}

func newAxis(values []float64, from, to float64) axis {
	low, high := math.Inf(1), 0.0
	for _, v := range values {
		if isFinite(v) {
			low, high = min(low, v), max(high, v)
		}
	}
	a := axis{logarithmic: low > 0 && high > 10*low, from: from, to: to}
	if a.logarithmic {
		for power := math.Floor(math.Log10(low)); power <= math.Ceil(math.Log10(high)); power++ {
			a.ticks = append(a.ticks, math.Pow(10, power))
		}
		return a
	}
	if high == 0 {
		high = 1
	}
	step := math.Pow(10, math.Floor(math.Log10(high))) / 2
	for _, factor := range []float64{2, 2} {
		if high > 5*step {
			step *= factor
		}
	}
	for i := range int(math.Ceil(high/step)) + 1 {
		a.ticks = append(a.ticks, float64(i)*step)
	}
	return a
}

// position puts an infinite value at the end of the axis.
func (a axis) position(v float64) float64 {
	low, high := a.ticks[0], a.ticks[len(a.ticks)-1]
	if v = min(v, high); a.logarithmic {
		v, low, high = math.Log(v), math.Log(low), math.Log(high)
	}
	return a.from + (a.to-a.from)*(v-low)/(high-low)
}

func tickLabel(v float64) string {
	suffix := ""
	if v >= 1e6 {
		v, suffix = v/1e6, "M"
	} else if v >= 1e3 {
		v, suffix = v/1e3, "k"
	}
	return strconv.FormatFloat(v, 'g', 4, 64) + suffix
}

func isFinite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }
