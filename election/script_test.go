package election

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

// TestScripts replays testdata/*.txt. Indented lines are the expected transcript, which -update rewrites. The commands:
//
//	bully N, ring N   peers 1 to N, each with its number for a priority
//	crash P           P stops
//	timeout P         everyone is told that P is down
//	return P          P starts afresh, and everyone is told that it is up
//	start P           P begins an election
//	run               messages are delivered, oldest first, until none is left
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			want := strings.ReplaceAll(string(content), "\r\n", "\n")
			s := script{t: t}
			for line := range strings.Lines(want) {
				if !strings.HasPrefix(line, "    ") {
					s.transcript.WriteString(line)
					s.do(line)
				}
			}
			if *testflag.Update {
				require.NoError(t, os.WriteFile(path, []byte(s.transcript.String()), 0o644))
				return
			}
			require.Equal(t, want, s.transcript.String())
		})
	}
}

type script struct {
	*group
	t          *testing.T
	transcript strings.Builder
}

func (s *script) say(format string, args ...any) {
	fmt.Fprintf(&s.transcript, "    "+format+"\n", args...)
}

func (s *script) do(line string) {
	command, argument, _ := strings.Cut(strings.TrimSpace(line), " ")
	switch command {
	case "", "#":
		return
	case "run":
		s.run()
		return
	}
	n, err := strconv.Atoi(argument)
	require.NoError(s.t, err, line)
	switch command {
	case "crash":
		s.machines[n-1] = nil
	case "timeout":
		s.setDown(n-1, true)
	case "return":
		s.boot(n - 1)
		s.setDown(n-1, false)
	case "start":
		s.machines[n-1].Start()
	default:
		var algorithm Algorithm
		require.NoError(s.t, algorithm.UnmarshalText([]byte(command)), line)
		s.group = newGroup(algorithm, numbered(n))
	}
}

func (s *script) setDown(peer int, down bool) {
	for _, m := range s.machines {
		if m != nil {
			m.SetDown(peer, down)
		}
	}
}

func (s *script) run() {
	count := 0
	for ; len(s.inFlight) > 0; count++ {
		p := s.takeOldest()
		s.say("%d -> %d  %s", p.from+1, p.to+1, s.describe(p))
		require.NoError(s.t, s.deliver(p))
	}
	var beliefs []string
	for i, m := range s.machines {
		if m == nil {
			continue
		}
		belief := "none"
		if peer, ok := m.Coordinator(); ok {
			belief = strconv.Itoa(peer + 1)
		}
		beliefs = append(beliefs, fmt.Sprintf("%d:%s", i+1, belief))
	}
	s.say("%d messages; coordinators %s", count, strings.Join(beliefs, " "))
}

func (s *script) describe(p packet) string {
	msg, err := NewMachine(s.algorithm, s.peers, p.to, nil).decode(p.from, p.msg)
	require.NoError(s.t, err)
	text := [...]string{challenge: "challenge", answer: "answer", victory: "victory", rollCall: "roll call"}
	var description string
	if msg.kind == result {
		description = fmt.Sprintf("result: %d wins", msg.winner+1)
	} else {
		description = text[msg.kind]
	}
	for peer := range s.peers {
		if msg.kind == rollCall && msg.present.has(peer) {
			description += fmt.Sprint(" ", peer+1)
		}
	}
	if s.machines[p.to] == nil {
		description += " (lost)"
	}
	return description
}
