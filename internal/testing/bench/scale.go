package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
)

const maxScaleSize = 256 // processes; the simulator is for more

// A scaleRow is the figures of one group.
type scaleRow struct {
	algorithm dmutex.Algorithm
	members   int
	simulated bool
	figures   map[scaleMetric]float64
}

// A scaleMetric is one kind of figure in a scaleRow.
type scaleMetric struct {
	heading string
	column  string // in the simulator's file; empty if the simulator has no such figure
}

var (
	lockMessages = scaleMetric{"messages per lock", "messages_per_lock"}
	lockDelay    = scaleMetric{"delay of a Lock, ms", "lock_ms"}
	idlePackets  = scaleMetric{"idle packets/s per member", "idle_packets_per_member_s"}
	storeCalls   = scaleMetric{"store calls/s per member", "store_calls_per_member_s"}
	recordsRead  = scaleMetric{"records read/s per member", "records_read_per_member_s"}
	joinTime     = scaleMetric{"join, ms", "join_ms"}
	handOverTime = scaleMetric{"hand-over, ms", "hand_over_ms"}
	startTime    = scaleMetric{heading: "all start at once, ms"}

	scaleMetrics = []scaleMetric{
		lockMessages, lockDelay, idlePackets, storeCalls, recordsRead, joinTime, handOverTime, startTime,
	}
)

// scale measures a group of each size under each of the selected algorithms, and adds the simulator's rows.
func scale(ctx context.Context, o options) (rows []scaleRow, err error) {
	selected := slices.DeleteFunc(slices.Clone(algorithms), func(a system) bool {
		return !slices.ContainsFunc(o.systems, func(s system) bool { return s.name == a.name })
	})
	if len(selected) == 0 {
		return nil, errors.New("-scale needs an algorithm among -systems")
	}
	if o.simulated != "" {
		if rows, err = readSimulated(o.simulated); err != nil {
			return nil, fmt.Errorf("-simulated: %w", err)
		}
	}
	onEtcd := storeSystem(kindEtcd, "etcd")
	servers, err := startServers(ctx, []system{onEtcd})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, servers.close()) }()
	for _, size := range o.sizes {
		for _, s := range selected {
			log.Printf("%d members, %s", size, s.name)
			spec := servers.specOf(onEtcd)
			spec.Algorithm, spec.Scale = s.spec.Algorithm, true
			row := scaleRow{algorithm: spec.Algorithm, members: size, figures: map[scaleMetric]float64{}}
			if err := row.measure(ctx, o, spec); err != nil {
				return nil, fmt.Errorf("%d members, %s: %w", size, s.name, err)
			}
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func (row scaleRow) measure(ctx context.Context, o options, spec Spec) error {
	began := time.Now()
	g, err := startGroup(ctx, spec, row.members)
	if err != nil {
		return err
	}
	defer g.close()
	row.figures[startTime] = millis(time.Since(began))

	rates, err := g.idle(ctx, o.idleWindow)
	if err != nil {
		return err
	}
	members := float64(row.members)
	row.figures[idlePackets] = sum(rates, func(r idleRates) float64 { return r.packets }) / members
	row.figures[storeCalls] = sum(rates, func(r idleRates) float64 { return r.storeCalls }) / members
	row.figures[recordsRead] = sum(rates, func(r idleRates) float64 { return r.recordsRead }) / members

	var delays, joins, handOvers samples
	for range o.rounds {
		tallies, err := g.run(ctx, cold, o.duration, "")
		if err != nil {
			return err
		}
		delays = append(delays, cold.figure(tallies)/1000)
	}
	row.figures[lockDelay] = delays.median()
	if row.figures[lockMessages], err = messagesPerLock(ctx, g); err != nil {
		return err
	}

	for range o.trials {
		handOver, join, err := replaceLast(ctx, g)
		if err != nil {
			return err
		}
		handOvers, joins = append(handOvers, millis(handOver)), append(joins, millis(join))
	}
	row.figures[handOverTime], row.figures[joinTime] = handOvers.median(), joins.median()
	_, err = g.usage(ctx)
	return err
}

// messagesPerLock covers the whole life of the group.
func messagesPerLock(ctx context.Context, g *group) (float64, error) {
	if err := sleep(ctx, 100*time.Millisecond); err != nil { // for the last release to travel
		return 0, err
	}
	usages, err := g.usage(ctx)
	messages := sum(usages, func(u Usage) float64 { return float64(u.LockMessages) })
	return messages / sum(usages, func(u Usage) float64 { return float64(u.Acquired) }), err
}

// replaceLast has the coordinator leave, and a new process join in its place.
func replaceLast(ctx context.Context, g *group) (handOver, join time.Duration, err error) {
	size := len(g.processes)
	first, last := g.processes[0], g.processes[size-1]
	var left time.Time
	leaving := make(chan error, 1)
	go func() {
		var err error
		left, err = call[time.Time](ctx, last, "Leave", None(false))
		leaving <- err
	}()
	granted, err := call[time.Time](ctx, first, "LockAmong", size-1)
	if err = errors.Join(err, <-leaving); err != nil {
		return 0, 0, err
	}
	last.kill()
	g.processes = g.processes[:size-1]

	joiner, err := g.add(ctx)
	if err != nil {
		return 0, 0, err
	}
	began := time.Now()
	if _, err := call[None](ctx, joiner, "Join", []string{}); err != nil {
		return 0, 0, err
	}
	join = time.Since(began)
	_, err = call[time.Time](ctx, first, "LockAmong", size) // so that the next trial starts in a settled view
	return granted.Sub(left), join, err
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
