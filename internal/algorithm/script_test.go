package algorithm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

// TestScripts runs testdata/ALGORITHM/*.txt. Under each command, indented, stands what it brings about: messages as
// they arrive, and what the hosts hear. The -update flag rewrites those lines. The commands are:
//
//	members N      start a group
//	lock M         member M asks for the name, exclusively
//	rlock M        member M asks for it shared
//	unlock M       member M releases or withdraws
//	deliver A B    the oldest message from A to B arrives
//	settle         all messages arrive, and the group is checked at rest
//	holders M...   exactly these members hold the name; -update leaves this claim as it is
//
// Member 0 is the coordinator, and in rings of three and five the name's home. Messages to oneself are not shown.
func TestScripts(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		paths, err := filepath.Glob(filepath.Join("testdata", s.name, "*.txt"))
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
				script, err := os.ReadFile(path)
				require.NoError(t, err)
				transcript := runScript(t, s, string(script))
				if *testflag.Update {
					require.NoError(t, os.WriteFile(path, []byte(transcript), 0o644))
					return
				}
				require.Equal(t, string(script), transcript)
			})
		}
	})
}

func runScript(t *testing.T, s subject, script string) string {
	const indent = "    "
	var transcript strings.Builder
	var g *group
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, indent) {
			continue
		}
		transcript.WriteString(line)
		words := strings.Fields(line)
		if len(words) == 0 || words[0] == "#" {
			continue
		}
		var args []member
		for _, word := range words[1:] {
			n, err := strconv.Atoi(word)
			require.NoError(t, err, line)
			args = append(args, member(n))
		}
		switch words[0] {
		case "members":
			g = newGroup(t, s, int(args[0]))
			g.log = func(format string, args ...any) { fmt.Fprintf(&transcript, indent+format+"\n", args...) }
		case "lock":
			g.request(args[0], lock, exclusive)
		case "rlock":
			g.request(args[0], lock, shared)
		case "unlock":
			g.release(args[0], lock)
		case "deliver":
			g.deliver(args[0], args[1])
		case "settle":
			g.settle()
		case "holders":
			require.True(t, slices.Equal(args, g.holders()), "%v hold after:\n%s", g.holders(), &transcript)
		default:
			t.Fatalf("unknown command %q", line)
		}
	}
	return transcript.String()
}
