package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/internal/membership"
)

type options struct {
	systems                   []system
	workloads                 []workload
	failover, bystander, idle bool

	duration   time.Duration // of one workload on one system
	rounds     int
	trials     int // of each fault, and of a join and a hand-over
	idleWindow time.Duration
	quick      bool
	delay      time.Duration // of every packet, one way

	crowd, command bool

	scale     bool
	sizes     []int
	simulated string

	outDir, profileDir string
}

var (
	allSystems    = slices.Concat(algorithms, []system{asClient, overTLS}, stores, peers)
	systemSets    = map[string][]system{"all": allSystems, "algorithms": algorithms, "stores": stores, "peers": peers}
	workloadNames = []string{cold.name, repeat.name, contended.name, many.name, "failover", "bystander", "idle"}
)

func systemNames() (names []string) {
	for _, s := range allSystems {
		names = append(names, s.name)
	}
	return append(names, "algorithms", "stores", "peers", "all")
}

func parseOptions(flags *flag.FlagSet, args []string) (o options, err error) {
	systems := flags.String("systems", "all", "a `list` out of "+strings.Join(systemNames(), ", "))
	loads := flags.String("workloads", strings.Join(workloadNames, ","), "a `list` of workloads")
	sizes := flags.String("sizes", "", "a `list` of group sizes for -scale (default 3,16,64), or of clients for -crowd (default 100,1000)")
	flags.DurationVar(&o.duration, "duration", 0, "of one workload on one system (default 700ms)")
	flags.IntVar(&o.rounds, "rounds", 0, "of which each figure is the median (default 5)")
	flags.DurationVar(&o.delay, "delay", 0, "of every packet, one way; needs root and iproute2")
	flags.BoolVar(&o.quick, "quick", false, "run everything once and briefly; the figures mean little")
	flags.BoolVar(&o.scale, "scale", false, "measure growing groups under each algorithm, in place of the workloads")
	flags.BoolVar(&o.crowd, "crowd", false, "measure three servers with many clients, in place of the workloads")
	flags.BoolVar(&o.command, "command", false, "measure dmutex run --via beside etcdctl lock, in place of the workloads")
	flags.StringVar(&o.simulated, "simulated", "docs/scale-simulated.csv", "the simulator's rows for -scale: a `file`, or empty")
	flags.StringVar(&o.outDir, "out", "", "also write the tables and the chart to this `folder`")
	flags.StringVar(&o.profileDir, "cpuprofile", "", "write CPU profiles of the dmutex processes to this `folder`")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q; lists are separated by commas", flags.Arg(0))
	}
	if o.duration < 0 || o.rounds < 0 || o.delay < 0 {
		return o, errors.New("-duration, -rounds and -delay must be positive")
	}
	if o.scale && o.crowd || o.command && (o.scale || o.crowd) {
		return o, errors.New("give only one of -scale, -crowd and -command")
	}
	if o.crowd {
		*sizes = cmp.Or(*sizes, "100,1000")
	}
	if o.quick {
		o.duration, o.rounds, *sizes = cmp.Or(o.duration, 200*time.Millisecond), cmp.Or(o.rounds, 1), cmp.Or(*sizes, "3,8")
		o.trials, o.idleWindow = 1, lease/5
	} else {
		o.duration, o.rounds, *sizes = cmp.Or(o.duration, 700*time.Millisecond), cmp.Or(o.rounds, 5), cmp.Or(*sizes, "3,16,64")
		o.trials, o.idleWindow = groupSize, 2*lease
	}
	return o, errors.Join(o.selectSystems(*systems), o.selectWorkloads(*loads), o.selectSizes(*sizes))
}

func (o *options) selectSystems(list string) error {
	names, err := choose("-systems", list, systemNames())
	for _, name := range names {
		for _, s := range systemSets[name] {
			names = append(names, s.name)
		}
	}
	o.systems = slices.DeleteFunc(slices.Clone(allSystems), func(s system) bool { return !slices.Contains(names, s.name) })
	return err
}

func (o *options) selectWorkloads(list string) error {
	names, err := choose("-workloads", list, workloadNames)
	o.workloads = slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return !slices.Contains(names, w.name) })
	o.failover, o.idle = slices.Contains(names, "failover"), slices.Contains(names, "idle")
	o.bystander = slices.Contains(names, "bystander")
	return err
}

func (o *options) selectSizes(list string) error {
	largest := maxScaleSize
	if o.crowd {
		largest = membership.MaxClients
	}
	for _, item := range split(list) {
		size, err := strconv.Atoi(item)
		if err != nil || size < 2 || size > largest {
			return fmt.Errorf("-sizes: %q is not a number from 2 to %d", item, largest)
		}
		o.sizes = append(o.sizes, size)
	}
	return nil
}

func choose(flagName, list string, known []string) ([]string, error) {
	names := split(list)
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s: %q is not one of %s", flagName, name, strings.Join(known, ", "))
		}
	}
	return names, nil
}

func split(list string) []string {
	items := strings.Split(strings.ToLower(list), ",")
	for i, item := range items {
		items[i] = strings.TrimSpace(item)
	}
	return items
}
