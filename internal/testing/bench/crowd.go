package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/internal/membership"
)

const (
	crowdTurns = 5 // of each client at the counter

	// nearlyFull is the size from which a crowd is also used to try the limit.
	nearlyFull = 1000
)

// cells are the kinds of group whose clients are measured, out of those that -systems allows.
func (o options) cells() ([]system, error) {
	cells := slices.DeleteFunc(slices.Clone(o.systems), func(s system) bool {
		return s.name != standard.name && s.name != onPostgres.name
	})
	if len(cells) == 0 {
		return nil, fmt.Errorf("-systems must include %s or %s", standard.name, onPostgres.name)
	}
	return cells, nil
}

// A crowdRow is what a number of clients cost three servers.
type crowdRow struct {
	clients     int
	slowestJoin time.Duration
	handOffRate float64
	failover    time.Duration // from the coordinator's death until every client has had the lock again
	alone, with serverLoad
}

// A serverLoad is the sum over the servers, at rest.
type serverLoad struct{ bytes, cpuSeconds float64 }

func (r crowdRow) perClient() serverLoad {
	n := float64(r.clients)
	return serverLoad{bytes: (r.with.bytes - r.alone.bytes) / n, cpuSeconds: max(r.with.cpuSeconds-r.alone.cpuSeconds, 0) / n}
}

func measureCrowds(ctx context.Context, o options) (tables string, err error) {
	cells, err := o.cells()
	if err != nil {
		return "", err
	}
	servers, err := startServers(ctx, cells)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, servers.close()) }()

	var lines [][]string
	var goals []target
	for _, cell := range cells {
		var rows []crowdRow
		for _, size := range slices.Sorted(slices.Values(o.sizes)) {
			log.Printf("%s, %d clients", cell.label, size)
			row, err := measureCrowd(ctx, o, cell.name, servers.specOf(cell), size)
			if err != nil {
				return "", fmt.Errorf("%s, %d clients: %w", cell.label, size, err)
			}
			rows, lines = append(rows, row), append(lines, row.cells(cell))
		}
		goals = append(goals, crowdTargets(cell, rows[0], rows[len(rows)-1])...)
	}
	var d document
	d.paragraph("%s. Every count was exact, and nobody lost a lease.", machine())
	d.table("Clients of three servers; the load is that of the three together, at rest", []string{
		"System", "clients", "slowest Join, s", "grants/s of one lock", "a turn for all after the coordinator is killed, s",
		"memory, MiB", "KiB a client", "% of a core", "µs/s a client",
	}, lines)
	writeTargets(&d, goals)
	return d.String(), nil
}

func (r crowdRow) cells(s system) []string {
	return []string{
		s.label, strconv.Itoa(r.clients), number(r.slowestJoin.Seconds()), number(r.handOffRate), number(r.failover.Seconds()),
		number(r.with.bytes / (1 << 20)), number(r.perClient().bytes / (1 << 10)),
		number(100 * r.with.cpuSeconds), number(1e6 * r.perClient().cpuSeconds),
	}
}

func crowdTargets(s system, small, large crowdRow) []target {
	goals := []target{{
		fmt.Sprintf("%s: the slowest Join of %d ÷ lease", s.label, large.clients), float64(large.slowestJoin) / float64(lease), 3, true,
	}}
	if small.clients == large.clients {
		return goals
	}
	const inProportion = 1.5
	what := func(cost string) string {
		return fmt.Sprintf("%s: %s for each client, of %d ÷ of %d", s.label, cost, large.clients, small.clients)
	}
	return append(goals,
		target{what("memory"), large.perClient().bytes / small.perClient().bytes, inProportion, true},
		target{what("CPU"), large.perClient().cpuSeconds / small.perClient().cpuSeconds, inProportion, true})
}

func measureCrowd(ctx context.Context, o options, name string, spec Spec, size int) (row crowdRow, err error) {
	window := o.idleWindow / 4
	spec.Via, spec.Secret = true, overTLS.spec.Secret
	g, err := startUnjoined(ctx, spec, groupSize)
	if err != nil {
		return row, err
	}
	defer g.close()
	if row.alone, err = g.servers.load(ctx, window); err != nil {
		return row, err
	}
	if o.profileDir != "" {
		all := g.withServers()
		if _, err := callAll[None](ctx, all, "StartProfile", func(i int) string {
			return filepath.Join(o.profileDir, fmt.Sprintf("%s-crowd%d-process%d.pprof", name, size, i))
		}); err != nil {
			return row, err
		}
		defer func() {
			_, stopErr := callAll[None](ctx, all, "StopProfile", always(None(false)))
			err = errors.Join(err, stopErr)
		}()
	}
	row.clients = size
	if row.slowestJoin, err = g.gather(ctx, size); err != nil {
		return row, err
	}

	took, err := g.count(ctx, crowdTurns, size*crowdTurns)
	if err != nil {
		return row, err
	}
	row.handOffRate = float64(size*crowdTurns) / took.Seconds()
	if row.with, err = g.servers.load(ctx, window); err != nil {
		return row, err
	}
	if o.profileDir == "" { // the profile of a process that is killed would be lost
		g.servers.processes[groupSize-1].kill() // the coordinator
		if row.failover, err = g.count(ctx, 1, size*(crowdTurns+1)); err != nil {
			return row, err
		}
	}
	if _, err := callAll[None](ctx, g, "CheckCrowd", always(None(false))); err != nil || size < nearlyFull {
		return row, err
	}
	return row, g.tryLimit(ctx, size)
}

// count gives each client some turns at the counter, checks that this then has the total, and returns how long it took.
func (g *group) count(ctx context.Context, turns, total int) (time.Duration, error) {
	began := time.Now()
	counts, err := callAll[int](ctx, g, "Count", always(turns))
	if err == nil && slices.Max(counts) != total {
		err = fmt.Errorf("%w: the count is %d, not %d", errOverlap, slices.Max(counts), total)
	}
	return time.Since(began), err
}

// gather has more clients join at once, and returns how long the slowest took.
func (g *group) gather(ctx context.Context, clients int) (time.Duration, error) {
	slowest, err := callAll[time.Duration](ctx, g, "Gather", func(i int) Gathering {
		return Gathering{Via: g.addrs(), Clients: (clients + i) / len(g.processes)}
	})
	return slices.Max(slowest), err
}

// tryLimit fills the group, which has some clients already, and checks that the next one is told why it cannot join.
func (g *group) tryLimit(ctx context.Context, clients int) error {
	if _, err := g.gather(ctx, membership.MaxClients-clients); err != nil {
		return err
	}
	switch _, err := g.gather(ctx, 1); {
	case err == nil:
		return fmt.Errorf("more than %d clients have joined", membership.MaxClients)
	case !strings.Contains(err.Error(), "at its limit"):
		return fmt.Errorf("a client past the limit got the wrong error: %w", err)
	}
	return nil
}

func (g *group) load(ctx context.Context, window time.Duration) (serverLoad, error) {
	rates, err := g.idle(ctx, window)
	if err != nil {
		return serverLoad{}, err
	}
	memory, err := callAll[uint64](ctx, g, "Memory", always(None(false)))
	return serverLoad{
		bytes:      sum(memory, func(bytes uint64) float64 { return float64(bytes) }),
		cpuSeconds: sum(rates, func(r idleRates) float64 { return r.cpuSeconds }),
	}, err
}
