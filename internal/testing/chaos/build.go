//go:build unix

package chaos

// A Build is the program that a member runs: [Current], or the result of [Released].
type Build struct{ path string }

// Current is the test binary itself.
var Current Build
