package names

import (
	"strconv"
	"strings"
)

// A semaphore is one ordinary lock for each slot. Members of all releases must spell the slots' names alike.
const (
	// MaxSlots is the size of the largest semaphore.
	MaxSlots = 1024

	// MaxSemaphoreBytes is the length of the longest name of a semaphore, which leaves room for the slot.
	MaxSemaphoreBytes = MaxBytes - len("[slot 1023]")

	anySlot    = "[any slot]"
	slotPrefix = "[slot "
)

// Slot returns the name of the lock that is a semaphore's slot.
func Slot(semaphore string, slot int) string {
	return semaphore + slotPrefix + strconv.Itoa(slot) + "]"
}

// AnySlot returns the name under which a semaphore's waiters are shown.
func AnySlot(semaphore string) string { return semaphore + anySlot }

// ParseSlot undoes Slot and AnySlot. For the latter the slot is -1.
func ParseSlot(name string) (semaphore string, slot int, ok bool) {
	if semaphore, ok := strings.CutSuffix(name, anySlot); ok && semaphore != "" {
		return semaphore, -1, true
	}
	at := strings.LastIndex(name, slotPrefix)
	if at <= 0 {
		return "", 0, false
	}
	slot, err := strconv.Atoi(strings.TrimSuffix(name[at+len(slotPrefix):], "]"))
	if err != nil || slot < 0 || slot >= MaxSlots || Slot(name[:at], slot) != name {
		return "", 0, false
	}
	return name[:at], slot, true
}
