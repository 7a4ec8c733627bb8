package prometheus

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/godmutex/go-dmutex/dmutex"
)

// Histograms is a collector of how long requests wait and how long locks are held. Register it, and set the node's
// Config.OnEvent to its Observe. Several nodes may share one.
type Histograms struct {
	waits, holds *prometheus.HistogramVec

	// The series, looked up once.
	granted, busy, canceled, failed, released, lost prometheus.Observer
}

// NewHistograms returns empty histograms, whose buckets go from 100 µs to seven minutes in steps of four.
func NewHistograms() *Histograms {
	vector := func(name, help string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(100e-6, 4, 12),
		}, []string{"outcome"})
	}
	waits := vector("dmutex_wait_duration_seconds", "Time from a request to its grant or refusal.")
	holds := vector("dmutex_hold_duration_seconds", "Time from a grant to its release.")
	return &Histograms{
		waits: waits, holds: holds,
		granted: waits.WithLabelValues("granted"), busy: waits.WithLabelValues("busy"),
		canceled: waits.WithLabelValues("canceled"), failed: waits.WithLabelValues("failed"),
		released: holds.WithLabelValues("released"), lost: holds.WithLabelValues("lost"),
	}
}

// Observe records an event. It is safe for concurrent use.
func (h *Histograms) Observe(_ context.Context, e dmutex.Event) {
	if series := h.seriesOf(e); series != nil {
		series.Observe(e.Duration.Seconds())
	}
}

// seriesOf returns nil for a kind of event that a later release has added.
func (h *Histograms) seriesOf(e dmutex.Event) prometheus.Observer {
	switch {
	case e.Kind == dmutex.Granted:
		return h.granted
	case e.Kind == dmutex.Released && e.Err == nil:
		return h.released
	case e.Kind == dmutex.Released:
		return h.lost
	case e.Kind != dmutex.Refused:
		return nil
	case errors.Is(e.Err, dmutex.ErrBusy):
		return h.busy
	case errors.Is(e.Err, dmutex.ErrNoQuorum) || errors.Is(e.Err, dmutex.ErrClosed):
		return h.failed
	}
	return h.canceled
}

// Describe implements prometheus.Collector.
func (h *Histograms) Describe(descriptions chan<- *prometheus.Desc) {
	h.waits.Describe(descriptions)
	h.holds.Describe(descriptions)
}

// Collect implements prometheus.Collector.
func (h *Histograms) Collect(metrics chan<- prometheus.Metric) {
	h.waits.Collect(metrics)
	h.holds.Collect(metrics)
}
