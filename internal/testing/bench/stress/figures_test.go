//go:build linux

package stress

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// figures are the results of one benchmark. Their bounds are judged at its end, since package chaos stops waiting once
// a test has failed, and the later figures are wanted too.
type figures struct {
	b      *testing.B
	all    []string
	misses []string
}

func newFigures(b *testing.B) *figures {
	f := &figures{b: b}
	b.ReportMetric(0, "ns/op")
	b.Cleanup(func() {
		for _, miss := range f.misses {
			b.Error(miss)
		}
		if b.Failed() { // package testing then prints no metrics
			b.Log(strings.Join(f.all, "  "))
		}
	})
	return f
}

func (f *figures) report(unit string, value float64) {
	f.b.ReportMetric(value, unit)
	f.all = append(f.all, fmt.Sprintf("%s=%.4g", unit, value))
}

func (f *figures) atMost(bound float64, unit string, value float64) {
	f.report(unit, value)
	if value > bound {
		f.misses = append(f.misses, fmt.Sprintf("%s is %.4g, and should be at most %.4g", unit, value, bound))
	}
}

func median(durations []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(durations))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func mapped[From, To any](items []From, f func(From) To) []To {
	results := make([]To, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}

// play runs a scene so many times at once, and ends the benchmark if any run fails. When it returns, the runs' groups
// have gone.
func play[Result any](b *testing.B, times int, scene func(testing.TB) Result) []Result {
	results := make([]Result, times)
	var all sync.WaitGroup
	for i := range results {
		all.Go(func() {
			r := &run{TB: b}
			defer r.cleanUp()
			results[i] = scene(r)
		})
	}
	all.Wait()
	if b.Failed() {
		b.FailNow()
	}
	return results
}

// A run is a benchmark as one of several goroutines sees it. Package testing lets only the benchmark's own goroutine
// call FailNow, and would put off every cleanup until the end.
type run struct {
	testing.TB
	cleanups []func()
}

func (r *run) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

func (r *run) cleanUp() {
	for _, f := range r.cleanups {
		defer f()
	}
}

func (r *run) FailNow() {
	r.Fail()
	runtime.Goexit()
}

func (r *run) Fatalf(format string, args ...any) {
	r.Helper()
	r.Errorf(format, args...)
	r.FailNow()
}
