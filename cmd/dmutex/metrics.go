package main

import (
	"fmt"
	"io"

	"github.com/godmutex/go-dmutex/dmutex"
)

// writeMetrics writes the metrics of package dmutex/prometheus in Prometheus's text format. That package is a module of
// its own, so that the library does not depend on Prometheus's client. A test keeps the two lists the same.
func writeMetrics(w io.Writer, s dmutex.Stats, isReady bool) {
	writer := func(kind string) func(name string, value float64, help string) {
		return func(name string, value float64, help string) {
			fmt.Fprintf(w, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n%[1]s %[4]g\n", name, help, kind, value)
		}
	}
	counter, gauge := writer("counter"), writer("gauge")
	ready := 0.0
	if isReady {
		ready = 1
	}

	gauge("dmutex_waiting", float64(s.Waiting), "Requests that wait now.")
	counter("dmutex_wait_seconds_total", s.WaitTime.Seconds(), "Time from request to grant, added at each grant.")
	counter("dmutex_busy_total", float64(s.Busy), "Requests that gave up because the lock was in use.")

	gauge("dmutex_held", float64(s.Held), "Holds not yet released, lost ones included.")
	counter("dmutex_acquired_total", float64(s.Acquired), "Holds granted.")
	counter("dmutex_released_total", float64(s.Released), "Holds released, lost ones included.")
	counter("dmutex_hold_seconds_total", s.HoldTime.Seconds(), "Time from grant to release, added at each release.")
	counter("dmutex_lost_total", float64(s.Lost), "Holds lost.")

	gauge("dmutex_members", float64(s.Members), "Members in the newest view read here, without witnesses.")
	counter("dmutex_view_changes_total", float64(s.Views), "Views entered, as members join, leave or die.")
	counter("dmutex_lock_messages_total", float64(s.LockMessages), "Algorithm messages sent to other members.")

	gauge("dmutex_ready", ready, "1 if the node can lock, or for a witness if the store works, and otherwise 0.")
	gauge("dmutex_lease_remaining_seconds", s.LeaseLeft.Seconds(), "How long holds stay valid without another renewal.")
	counter("dmutex_lease_lapses_total", float64(s.Lapses), "Times that the lease ran out, or was given up.")
}
