package names

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestATableKeepsItsEntriesAsItShrinks(t *testing.T) {
	var table Table[int]
	const count = 10_000
	for i := range count {
		table.Set(strconv.Itoa(i), i)
	}
	for i := range count {
		got, ok := table.GetBytes([]byte(strconv.Itoa(i)))
		require.True(t, ok)
		require.Equal(t, i, got)
		table.Delete(strconv.Itoa(i))
		_, ok = table.Get(strconv.Itoa(i))
		require.False(t, ok)
		require.Equal(t, count-i-1, table.Len())
	}
	require.LessOrEqual(t, table.peak, smallTable)
}
