package membership

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

// TestScripts runs testdata/base/*.txt at BaseLevel and testdata/terms/*.txt at TermsLevel. Under each command,
// indented, stands what it brings about, with the time in milliseconds. The lease is 1000 of those. The -update flag
// rewrites the indented lines. A prime marks a later incarnation at the same address. The commands are:
//
//	group P...          start these processes one by one, and let them settle for two leases, all without a transcript
//	start P OPTION...   start a process: witness, client, level=N, priority=N, lease=MS, founders=N, algorithm=NAME
//	run MS              let time pass
//	trace MS            the same, and show every message, listing and renewal
//	crash P             P stops for good
//	pause P MS          P stops for a while
//	stutter P MS        from now on, P is stopped for the first three quarters of each such period
//	leave P             P steps down and leaves
//	cut P Q...          packets between P and each Q are lost
//	mute P Q...         packets from each Q to P are lost
//	heal                no more packets are lost, and the store answers everybody
//	use P Q             P sends Q a lock message, so that it will notice if Q is silent
//	reset P Q           P hears that its connection to Q was reset
//	store-down P...     the store fails these processes' calls
//	lose-replies P      P's writes of the view take effect, and P gets no reply
//	stick P             P's hand-overs do not complete, and its deputy is never informed
//	need-view P         P's tokens run low
//	need-term P         P's link overflows
//	why P               show why P is in no view
//	members P...        exactly these are in the store's view; -update leaves this claim as it is
//	office P [Q]        P is the coordinator there, and Q or nobody the deputy; -update leaves this too
func TestScripts(t *testing.T) {
	for directory, level := range map[string]int{"base": BaseLevel, "terms": TermsLevel} {
		paths, err := filepath.Glob(filepath.Join("testdata", directory, "*.txt"))
		require.NoError(t, err)
		for _, path := range paths {
			t.Run(directory+"/"+strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
				script, err := os.ReadFile(path)
				require.NoError(t, err)
				transcript := runScript(t, level, string(script))
				if *testflag.Update {
					require.NoError(t, os.WriteFile(path, []byte(transcript), 0o644))
					return
				}
				require.Equal(t, string(script), transcript)
			})
		}
	}
}

func runScript(t *testing.T, level int, script string) string {
	const indent = "    "
	var transcript strings.Builder
	defer func() {
		if t.Failed() {
			t.Log("the transcript so far:\n" + transcript.String())
		}
	}()
	w := newWorld(t, level)
	w.log = func(line string) { transcript.WriteString(indent + line + "\n") }
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, indent) {
			continue
		}
		transcript.WriteString(line)
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			w.command(words[0], words[1:])
		}
	}
	return transcript.String()
}

func (w *world) command(name string, args []string) {
	switch name {
	case "group":
		w.group(args...)
		w.log(w.describe(w.view()))
	case "start":
		w.start(args[0], func(c *Config) {
			for _, option := range args[1:] {
				w.configure(c, option)
			}
		})
	case "run", "trace":
		w.trace = name == "trace"
		w.run(w.milliseconds(args[0]))
		w.trace = false
	case "heal":
		clear(w.cut)
		for _, p := range w.processes {
			p.storeDown, p.loseReplies = false, nil
		}
	case "store-down":
		for _, addr := range args {
			w.at(addr).storeDown = true
		}
	case "members":
		require.Equal(w.t, args, w.members())
	case "office":
		require.Equal(w.t, strings.Join(args, " "), strings.Join(w.office(), " "))
	default:
		w.at(args[0]).command(name, args[1:])
	}
}

func (p *process) command(name string, args []string) {
	w := p.world
	switch name {
	case "crash":
		p.dead = true
	case "pause":
		p.pausedUntil = w.now + w.milliseconds(args[0])
	case "stutter":
		p.stutter(w.milliseconds(args[0]))
	case "leave":
		p.leave()
	case "cut", "mute":
		for _, other := range args {
			w.cut[[2]string{other, p.config.Addr}] = true
			w.cut[[2]string{p.config.Addr, other}] = name == "cut"
		}
	case "use":
		p.owedSince[w.at(args[0]).self] = w.now
	case "reset":
		p.wake(func(now Time) { p.machine.Reset(now, args[0]) })
	case "lose-replies":
		p.loseReplies = func(c storecall.Call) bool { return c.Key == viewKey }
	case "stick":
		p.stuck = true
	case "need-view":
		p.needsView = true
		p.wake(p.machine.Tick)
	case "need-term":
		p.needsTerm = true
		p.wake(p.machine.Tick)
	case "why":
		w.log(p.machine.Obstacle().Error())
	default:
		w.t.Fatalf("unknown command %q", name)
	}
}

func (w *world) configure(c *Config, option string) {
	switch name, value, _ := strings.Cut(option, "="); name {
	case "witness":
		c.Witness = true
	case "client":
		c.Client = true
	case "level":
		c.Level = w.integer(value)
	case "priority":
		c.Priority = w.integer(value)
	case "founders":
		c.Founders = w.integer(value)
	case "lease":
		c.Settings.Lease = w.milliseconds(value)
	case "algorithm":
		c.Settings.Algorithm, c.Settings.Election = value, ""
	default:
		w.t.Fatalf("unknown option %q", option)
	}
}

func (w *world) integer(text string) int {
	n, err := strconv.Atoi(text)
	require.NoError(w.t, err)
	return n
}

func (w *world) milliseconds(text string) time.Duration {
	return time.Duration(w.integer(text)) * time.Millisecond
}

// group starts processes one by one, and runs until two leases after the next whole second.
func (w *world) group(addrs ...string) {
	log := w.log
	w.log = func(string) {}
	for _, addr := range addrs {
		p := w.start(addr)
		w.await(p.config.Settings.Lease, func() bool { return p.open })
	}
	w.run(time.Second - w.now%time.Second + 2*w.defaults.Settings.Lease)
	w.log = log
}

func (w *world) members() (names []string) {
	for _, member := range w.view().Members {
		names = append(names, w.nameOf(member.Key))
	}
	return names
}

func (w *world) office() (names []string) {
	if term := w.view().Term; term != nil {
		for _, key := range slices.DeleteFunc([]string{term.Coordinator, term.Deputy}, func(key string) bool { return key == "" }) {
			names = append(names, w.nameOf(key))
		}
	}
	return names
}

func addresses(n int) (addrs []string) {
	for i := range n {
		addrs = append(addrs, fmt.Sprintf("m%03d", i))
	}
	return addrs
}
