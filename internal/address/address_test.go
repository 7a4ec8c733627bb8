package address

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSpellingsOfOneAddressAreEqualAndStayAsWritten(t *testing.T) {
	plain, typed := New("node-a:7000"), New(" Node-A:7000\r\n")
	require.True(t, plain.Equal(typed))
	require.Equal(t, plain.Key(), typed.Key())
	require.Zero(t, Compare(plain, typed))
	require.Equal(t, "Node-A:7000", typed.String())
	require.False(t, plain.Equal(New("node-a:7001")))
	require.True(t, Address{}.Equal(New(" ")))
}

func TestAListIsSortedAndSearchedWithoutRegardToCase(t *testing.T) {
	list := NewList([]string{"C:1", "a:1", "B:1"})
	slices.SortFunc(list, Compare)
	require.Equal(t, []string{"a:1", "B:1", "C:1"}, list.Strings())
	require.Equal(t, 1, list.Index(New("b:1")))
	require.True(t, list.Contains(New("A:1")))
	require.False(t, list.Contains(New("d:1")))
}

func TestAnAddressInLowerCaseCostsNoAllocation(t *testing.T) {
	var a Address
	require.Zero(t, testing.AllocsPerRun(10, func() { a = New("10.0.0.1:7000") }))
	require.Equal(t, Key("10.0.0.1:7000"), a.Key())
}
