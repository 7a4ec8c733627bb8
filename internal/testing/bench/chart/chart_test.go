package chart

import (
	"encoding/xml"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAxisIsLogarithmicOnlyOverAWideRangeWithoutZero(t *testing.T) {
	wide := newAxis([]float64{3, 800, math.Inf(1)}, 0, 300)
	assert.Equal(t, []float64{1, 10, 100, 1000}, wide.ticks)
	assert.InDelta(t, 200, wide.position(100), 1e-9)
	assert.InDelta(t, 300, wide.position(math.Inf(1)), 1e-9)

	withZero := newAxis([]float64{0, 3, 800}, 0, 400)
	assert.Equal(t, []float64{0, 200, 400, 600, 800}, withZero.ticks)
	assert.InDelta(t, 50, withZero.position(100), 1e-9)
}

func TestOddInputStillMakesAValidChart(t *testing.T) {
	svg := SVG("a < b", []Key{{Label: "&"}}, []Panel{
		Dots{Title: "<never>", Rows: []Dot{{Label: "<", Value: math.Inf(1)}}},
		Lines{Series: []Series{{X: []float64{3}, Y: []float64{0}}}},
		Lines{},
	})
	var parsed struct {
		Title string `xml:"title"`
	}
	require.NoError(t, xml.Unmarshal(svg, &parsed))
	assert.Equal(t, "a < b", parsed.Title)
	assert.NotRegexp(t, `NaN|Inf|%!`, string(svg))
}
