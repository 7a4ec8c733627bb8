// Package prometheus exports a node's waits, holds, losses, members, view changes and lease health as metrics.
//
//	import dmutexprom "github.com/godmutex/go-dmutex/dmutex/prometheus"
//
//	prometheus.MustRegister(dmutexprom.NewCollector(node))
//
// For histograms of wait and hold time, give the node a hook before it joins:
//
//	histograms := dmutexprom.NewHistograms()
//	prometheus.MustRegister(histograms)
//	cfg.OnEvent = histograms.Observe
//
// No lock name is a label, so the number of series does not grow with the names in use. To register several nodes in
// one process, give each a label of your own:
//
//	for group, node := range nodes {
//		labelled := prometheus.WrapRegistererWith(prometheus.Labels{"group": group}, registry)
//		labelled.MustRegister(dmutexprom.NewCollector(node))
//	}
//
// docs/operations.md lists the metrics, and what to alert on.
package prometheus

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/godmutex/go-dmutex/dmutex"
)

// NewCollector returns a collector of the node's own [dmutex.Stats]. A scrape asks no other member, so it works in an
// outage, and after the node has closed. It panics if node is nil.
func NewCollector(node *dmutex.Node) prometheus.Collector {
	if node == nil {
		panic("dmutex/prometheus: NewCollector needs a node, and got nil") // here, and not at the first scrape
	}
	return collector{node}
}

type collector struct{ node *dmutex.Node }

func (c collector) Describe(descriptions chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(c, descriptions)
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	emitter := func(kind prometheus.ValueType) func(string, float64, string) {
		return func(name string, value float64, help string) {
			metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), kind, value)
		}
	}
	counter, gauge := emitter(prometheus.CounterValue), emitter(prometheus.GaugeValue)
	s, ready := c.node.Stats(), 0.0
	if c.node.Err() == nil {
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
