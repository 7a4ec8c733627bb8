//go:build unix && !(linux && cgo)

package main

import "syscall"

// signalsIgnoredAtStart cannot be known in pure Go. The runtime itself leaves SIGHUP and SIGINT ignored, and has
// replaced the other dispositions before any Go code runs.
func signalsIgnoredAtStart() []syscall.Signal { return nil }
