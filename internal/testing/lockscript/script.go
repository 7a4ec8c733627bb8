// Package lockscript runs scripts against real engines and their sources of grants, with no membership and no store. The
// tests of packages engine, handover and term use it.
//
// Under each command, indented, stands what it brings about: the messages between members, and what callers are told.
// Messages arrive at once, unless their sender or recipient is cut off. The -update flag rewrites the indented lines.
// Members are single letters, and requests are numbered from 1 in the order of the script.
//
//	algorithm NAME         use this algorithm in later views; the default is centralized
//	view M...              these members enter a new view, in which the last is the coordinator
//	term M...              they enter a new term with the last as coordinator; one that is cut off enters when it is healed
//	members M...           a later view of the term has these members
//	deputy M               the coordinator appoints a deputy, and the view names it if that succeeds
//	lock M NAME OPTION...  make a request; the options are shared, try, also=NAME, slots=N, and wait, minhold and
//	                       maxhold with =DURATION
//	release N              release or withdraw a request
//	watch M NAME           start an inquiry; these have numbers of their own
//	revoke M NAME N        start one that revokes the token of request N
//	unwatch N              end an inquiry
//	cut M, heal M          lose all of a member's packets, or stop doing so
//	lapse M, close M       end a member's lease, or begin to shut it down
//	wait DURATION          let time pass
//	quiet, loud            leave messages out of the transcript, or stop doing so
//	held N...              exactly these requests are held; -update leaves this claim as it is
//	idle                   no member that is in touch remembers any name
package lockscript

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

const indent = "    "

// Run runs each script in the directory testdata.
func Run(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			script, err := os.ReadFile(path)
			require.NoError(t, err)
			g := &group{t: t}
			for line := range strings.Lines(string(script)) {
				if strings.HasPrefix(line, indent) {
					continue
				}
				g.transcript.WriteString(line)
				if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
					g.obey(words[0], words[1:])
					g.settle()
				}
			}
			if *testflag.Update {
				require.NoError(t, os.WriteFile(path, []byte(g.transcript.String()), 0o644))
				return
			}
			require.Equal(t, string(script), g.transcript.String())
		})
	}
}

func (g *group) obey(command string, args []string) {
	switch command {
	case "algorithm":
		for g.algorithm = catalog.Centralized; g.algorithm.String() != args[0]; {
			g.algorithm++
		}
	case "view":
		g.enterView(args)
	case "term":
		g.enterTerm(args)
	case "members":
		g.changeMembers(args)
	case "deputy":
		g.appoint(g.member(args[0]))
	case "lock":
		r := &engine.Request{Owner: len(g.requests) + 1}
		g.requests = append(g.requests, request{r, g.member(args[0])})
		g.member(args[0]).engine.Acquire(g.now, r, args[1], g.parseOptions(args[2:]))
	case "release":
		r := g.requests[g.parseNumber(args[0])-1]
		r.member.engine.Release(g.now, r.Request)
	case "watch", "revoke":
		q := inquiry{&engine.Inquiry{Owner: len(g.inquiries) + 1}, g.member(args[0])}
		if g.inquiries = append(g.inquiries, q); command == "watch" {
			q.member.engine.Watch(g.now, q.Inquiry, args[1])
		} else {
			q.member.engine.Revoke(g.now, q.Inquiry, args[1], g.requests[g.parseNumber(args[2])-1].Token())
		}
	case "unwatch":
		q := g.inquiries[g.parseNumber(args[0])-1]
		q.member.engine.EndInquiry(g.now, q.Inquiry)
	case "cut":
		g.member(args[0]).cut = true
	case "heal":
		g.member(args[0]).heal()
	case "lapse":
		g.member(args[0]).lapse()
	case "close":
		g.member(args[0]).engine.Close(g.now)
	case "wait":
		g.wait(g.parseDuration(args[0]))
	case "quiet", "loud":
		g.quiet = command == "quiet"
	case "held":
		g.checkHeld(args)
	case "idle":
		for _, m := range g.members {
			require.True(g.t, m.cut || m.engine.Idle() && (m.source == nil || m.source.Idle()), "%s after:\n%s", m.name, &g.transcript)
		}
	default:
		g.t.Fatalf("unknown command %q", command)
	}
}

func (g *group) checkHeld(expected []string) {
	var held []string
	for i, r := range g.requests {
		if r.State() == engine.Held {
			held = append(held, strconv.Itoa(i+1))
		}
	}
	require.True(g.t, slices.Equal(expected, held), "%v are held after:\n%s", held, &g.transcript)
}

func (g *group) parseOptions(words []string) (o engine.Options) {
	for _, word := range words {
		switch option, value, _ := strings.Cut(word, "="); option {
		case "shared":
			o.Shared = true
		case "try":
			o.Limited = true
		case "also":
			o.Also = append(o.Also, value)
		case "wait":
			o.Limited, o.MaxWait = true, g.parseDuration(value)
		case "slots":
			o.Slots = g.parseNumber(value)
		case "maxhold":
			o.MaxHold = g.parseDuration(value)
		case "minhold":
			o.MinHold = g.parseDuration(value)
		default:
			g.t.Fatalf("unknown option %q", word)
		}
	}
	return o
}

func (g *group) parseNumber(text string) int {
	n, err := strconv.Atoi(text)
	require.NoError(g.t, err)
	return n
}

func (g *group) parseDuration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	require.NoError(g.t, err)
	return d
}
