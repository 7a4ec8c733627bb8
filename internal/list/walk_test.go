package list

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

func TestAWalkVisitsWhatWasThereAtItsStartAndStillIs(t *testing.T) {
	testflag.SeedRapid()
	rapid.Check(t, func(t *rapid.T) {
		var l Walkable[int]
		var walks []*Walk[int]
		elements := map[int]*Element[int]{}

		// The oracle is plain slices: the list's values, and those that each walk has left.
		var values []int
		var left [][]int

		t.Repeat(map[string]func(*rapid.T){
			"push": func(*rapid.T) {
				value := len(elements) + 1
				elements[value], values = &Element[int]{Value: value}, append(values, value)
				l.PushBack(elements[value])
			},
			"remove": func(t *rapid.T) {
				if len(values) == 0 {
					t.Skip("the list is empty")
				}
				value := rapid.SampledFrom(values).Draw(t, "value")
				l.Remove(elements[value])
				isRemoved := func(v int) bool { return v == value }
				values = slices.DeleteFunc(values, isRemoved)
				for i := range left {
					left[i] = slices.DeleteFunc(left[i], isRemoved)
				}
			},
			"start": func(t *rapid.T) {
				backward, expected := rapid.Bool().Draw(t, "backward"), slices.Clone(values)
				if backward {
					slices.Reverse(expected)
				}
				walks, left = append(walks, l.walk(backward)), append(left, expected)
			},
			"step": func(t *rapid.T) {
				for i, w := range walks {
					require.Equal(t, len(left[i]) == 0, w.Done())
					if !w.Done() {
						require.Equal(t, left[i][0], w.Next())
						left[i] = left[i][1:]
					}
				}
			},
			"": func(t *rapid.T) { require.True(t, slices.Equal(values, slices.Collect(l.list.All()))) },
		})
		for _, w := range walks {
			w.Close()
		}
		require.Empty(t, l.walks)
	})
}
