package names

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestATableKeepsItsEntriesAsItShrinks(t *testing.T) {
	var table Table[int]
	const count = 3 * splitAbove
	for i := range count {
		table.Set(strconv.Itoa(i), i)
	}
	require.NotNil(t, table.shards)
	for i := range count {
		if i == count-1 {
			require.LessOrEqual(t, table.shards[0].peak, smallMap)
		}
		got, ok := table.GetBytes([]byte(strconv.Itoa(i)))
		require.True(t, ok)
		require.Equal(t, i, got)
		table.Delete(strconv.Itoa(i))
		_, ok = table.Get(strconv.Itoa(i))
		require.False(t, ok)
		require.Equal(t, count-i-1, table.Len())
	}
	require.Nil(t, table.shards)
}
