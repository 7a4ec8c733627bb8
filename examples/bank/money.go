package main

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

type dollars int

// String gives the form $21,000.
func (d dollars) String() string {
	if d < 0 {
		return "-" + (-d).String()
	}
	digits := strconv.Itoa(int(d))
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return "$" + digits
}

// balances are amounts by the name of their account.
type balances map[string]dollars

func (b balances) accounts() []string { return slices.Sorted(maps.Keys(b)) }

func (b balances) total() (sum dollars) {
	for _, amount := range b {
		sum += amount
	}
	return sum
}

// String names the accounts only if there are several.
func (b balances) String() string {
	if len(b) == 1 {
		return b.total().String()
	}
	var parts []string
	for _, account := range b.accounts() {
		parts = append(parts, account+" "+b[account].String())
	}
	return strings.Join(parts, " and ")
}
