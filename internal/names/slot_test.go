package names

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSlotsHaveFixedNamesThatCanBeParsed(t *testing.T) {
	require.Equal(t, "api[slot 3]", Slot("api", 3))
	require.Len(t, Slot(strings.Repeat("x", MaxSemaphoreBytes), MaxSlots-1), MaxBytes)
	for name, want := range map[string][]any{
		"api[slot 3]":       {"api", 3, true},
		"a[slot 1][slot 0]": {"a[slot 1]", 0, true},
		AnySlot("api"):      {"api", -1, true},
		"api":               {"", 0, false},
		"[slot 3]":          {"", 0, false},
		"api[slot 03]":      {"", 0, false},
		"api[slot 3":        {"", 0, false},
		"api[slot 1024]":    {"", 0, false},
	} {
		semaphore, slot, ok := ParseSlot(name)
		require.Equal(t, want, []any{semaphore, slot, ok}, name)
	}
}
