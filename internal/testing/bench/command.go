package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	runsInARow  = 10
	runInterval = time.Second / 20
)

var (
	inTurn = metric{name: "taking turns", unit: "ms", isCost: true}
	inARow = metric{name: "in a row", unit: "ms", isCost: true}

	// The machine's speed drifts, so each system is compared with the runs of etcdctl that were made beside its own.
	etcdctlInTurn = metric{name: "etcdctl, taking turns", unit: "ms", isCost: true}
	etcdctlInARow = metric{name: "etcdctl, in a row", unit: "ms", isCost: true}

	// busy is an application whose every Lock needs the coordinator.
	busy = workload{goroutines: 1, everywhere: true}

	undisturbed   = metric{name: "alone"}
	besideRuns    = metric{name: "with the commands at another group"}
	sharingItsOwn = metric{name: "with the commands at its own"}
)

// A commandLine is a program and its arguments.
type commandLine []string

func (c commandLine) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, c[0], c[1:]...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "DMUTEX_") })
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, output)
	}
	return nil
}

// A commandRun is a run of -command.
type commandRun struct {
	options
	program string // dmutex
	results *results
}

func measureCommands(ctx context.Context, o options) (tables string, err error) {
	cells, err := o.cells()
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("/tmp", "dmutex-command-") // TMPDIR is /dev/shm, which often may hold no programs
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	c := commandRun{options: o, program: filepath.Join(dir, "dmutex"), results: newResults()}
	build := exec.CommandContext(ctx, "go", "build", "-o", c.program, "github.com/godmutex/go-dmutex/cmd/dmutex")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w: %s", build, err, output)
	}
	servers, err := startServers(ctx, append(cells, threeEtcds))
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, servers.close()) }()

	for _, cell := range cells {
		log.Print(cell.label)
		if err := c.measure(ctx, cell, servers); err != nil {
			return "", fmt.Errorf("%s: %w", cell.label, err)
		}
	}
	return c.tables(cells), nil
}

func (c *commandRun) measure(ctx context.Context, cell system, servers *serverSet) error {
	var own, other *group
	for _, g := range []**group{&own, &other} {
		var err error
		if *g, err = startGroup(ctx, servers.specOf(cell), groupSize); err != nil {
			return err
		}
		defer (*g).close()
	}
	settings, commands := []metric{undisturbed, besideRuns, sharingItsOwn}, []commandLine{nil, c.runVia(other), c.runVia(own)}
	for range c.rounds {
		for _, i := range rand.Perm(len(settings)) {
			micros, err := c.tailBeside(ctx, own, commands[i])
			if err != nil {
				return err
			}
			c.results.add(cell, settings[i], micros)
		}
	}
	// This comes last, because a group that has only just begun must space out its views, unlike any group in use.
	etcdctl := commandLine{"etcdctl", "--endpoints", servers.specOf(threeEtcds).Servers[0], "lock", "x", "true"}
	timeBoth := func(ours, theirs metric, runs int) error {
		return errors.Join(c.time(ctx, cell, ours, runs, c.runVia(own)), c.time(ctx, cell, theirs, runs, etcdctl))
	}
	for range c.rounds {
		for range runsInARow {
			if err := timeBoth(inTurn, etcdctlInTurn, 1); err != nil {
				return err
			}
		}
		if err := timeBoth(inARow, etcdctlInARow, runsInARow); err != nil {
			return err
		}
	}
	_, err := own.usage(ctx)
	return err
}

func (c *commandRun) runVia(g *group) commandLine {
	return commandLine{c.program, "run", "--via", strings.Join(g.addrs(), ","), "--group", g.spec.Group, "x", "--", "true"}
}

func (c *commandRun) time(ctx context.Context, s system, m metric, runs int, command commandLine) error {
	for range runs {
		began := time.Now()
		if err := command.run(ctx); err != nil {
			return err
		}
		c.results.add(s, m, 1e3*time.Since(began).Seconds())
	}
	return nil
}

// tailBeside returns the 99th percentile of the application's Lock in microseconds, while the command, unless it is nil,
// starts at every runInterval.
func (c *commandRun) tailBeside(ctx context.Context, application *group, command commandLine) (float64, error) {
	var runs errgroup.Group
	if command != nil {
		for start := time.Duration(0); start < c.duration*9/8; start += runInterval { // a workload has a lead-in
			runs.Go(func() error { return errors.Join(sleep(ctx, start), command.run(ctx)) })
		}
	}
	tallies, err := application.run(ctx, busy, c.duration, "")
	if err := errors.Join(err, runs.Wait()); err != nil {
		return 0, err
	}
	var worst time.Duration
	for _, t := range tallies {
		slices.Sort(t.Waits)
		worst = max(worst, t.Waits[len(t.Waits)*99/100])
	}
	return 1e6 * worst.Seconds(), nil
}

func (c *commandRun) tables(cells []system) string {
	r := c.results
	var times, tails [][]string
	var goals []target
	for _, s := range cells {
		times = append(times, []string{
			s.label, number(r.median(s, inTurn)), number(r.median(s, etcdctlInTurn)),
			number(r.median(s, inARow)), number(r.median(s, etcdctlInARow)),
		})
		tails = append(tails, []string{
			s.label, withSpread(r.of(s, undisturbed)), withSpread(r.of(s, besideRuns)), withSpread(r.of(s, sharingItsOwn)),
		})
		goals = append(goals,
			target{"taking turns: " + s.label + " ÷ etcdctl", r.median(s, inTurn) / r.median(s, etcdctlInTurn), 1, true},
			target{"in a row: " + s.label + " ÷ etcdctl", r.median(s, inARow) / r.median(s, etcdctlInARow), 1, true},
			target{"p99: " + s.label + ", with the commands ÷ alone", r.median(s, sharingItsOwn) / r.median(s, undisturbed), 2, true})
	}
	var d document
	d.paragraph("%s. Every command succeeded, and no member lost a lease.", machine())
	d.table("One command that locks, runs true and unlocks: the median in ms",
		[]string{"System", inTurn.name, etcdctlInTurn.name, inARow.name, etcdctlInARow.name}, times)
	d.table(fmt.Sprintf("A busy application's Lock: the worst member's p99 in µs (rounds: %d of %v)", c.rounds, c.duration),
		[]string{"System", undisturbed.name, besideRuns.name, sharingItsOwn.name}, tails)
	writeTargets(&d, goals)
	return d.String()
}
