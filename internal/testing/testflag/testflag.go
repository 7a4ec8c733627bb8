// Package testflag defines the flags that the project's tests share. Only tests import it.
package testflag

import (
	"flag"
	"testing"
)

var (
	// Long selects the full size of tests that run a smaller one by default.
	Long = flag.Bool("long", false, "run tests at their full sizes")

	// Update rewrites expected transcripts and golden files.
	Update = flag.Bool("update", false, "rewrite expected transcripts and golden files")
)

// Size returns full under -long, and usual otherwise.
func Size[T any](usual, full T) T {
	if *Long {
		return full
	}
	return usual
}

// Brief returns short under -short, and usual otherwise.
func Brief(short, usual int) int {
	if testing.Short() {
		return short
	}
	return usual
}

// SeedRapid makes the property tests of package rapid the same in every run, unless -rapid.seed picks another.
func SeedRapid() {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1") // it takes any number
	}
}
