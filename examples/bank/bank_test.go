package main

import (
	"bufio"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/examples/internal/stage"
	"github.com/godmutex/go-dmutex/examples/internal/stagetest"
)

func TestMain(m *testing.M) { stagetest.Main(m, main) }

// stories are patterns that the output must match in order, by flag. A stalled machine may add lost locks between them.
var stories = map[string][]string{
	"": {
		`atm-1 +asks`, `atm-1 +holds`, `atm-1 +reads \$1,000`, `atm-2 +asks`, `writes \$11,000`, `reads \$11,000`,
		`writes \$21,000`, `Lock messages: [1-9]\d*\nFinal balance: \$21,000\n$`,
	},
	"-no-lock": {
		`atm-1 +reads \$1,000`, `atm-2 +reads \$1,000`, `atm-1 +writes \$11,000`, `atm-2 +writes \$11,000`,
		`Lock messages: 0\nFinal balance: \$11,000\n$`,
	},
	"-crash": {
		`atm-1 +reads \$1,000`, `atm-1 is killed`, `atm-2 +writes \$11,000`, `atm-1 is started again`,
		`atm-1 +writes \$21,000`, `Final balance: \$21,000\n$`,
	},
	"-pause": {
		`atm-1 +reads \$1,000`, `atm-1 is paused`, `atm-2 +reads \$1,000`, `atm-1 is woken`,
		`atm-1 +cannot write \$11,000: .* is stale`, `atm-1 +has lost the lock`, `writes \$11,000`, `writes \$21,000`,
		`Final balance: \$21,000\n$`,
	},
	"-transfers": {
		`opens with checking \$1,000 and savings \$20,000`, `checking \$1,600 and savings \$19,400\nTotal.*\$21,000\n$`,
	},
}

func TestBankTellsItsStory(t *testing.T) {
	commands := []string{"-algorithm=Centralized -no-lock"}
	for _, algorithm := range stagetest.Algorithms() {
		for _, flag := range []string{"", "-crash", "-pause", "-transfers"} {
			commands = append(commands, strings.TrimSpace("-algorithm="+strings.ToUpper(algorithm)+" "+flag))
		}
	}
	stagetest.Each(t, commands, func(t *testing.T, command string) {
		algorithm, flag, _ := strings.Cut(strings.TrimPrefix(command, "-algorithm="), " ")
		if flag == "-pause" && !stage.CanPause {
			require.Contains(t, stagetest.Fail(t, flag), "needs SIGSTOP")
			return
		}
		output := stagetest.Run(t, strings.Fields(command)...)
		require.Contains(t, output, "algorithm "+strings.ToLower(algorithm))
		require.Regexp(t, "(?s)"+strings.Join(stories[flag], ".*"), output)
		if !strings.Contains(output, "has lost") {
			require.NotContains(t, output, "cannot", "the ledger had to step in, although no lock was lost")
		}
	})
}

func TestBadFlagsAreExplained(t *testing.T) {
	for command, want := range map[string]string{
		"-algorithm paxos": "use centralized, token-ring, ricart-agrawala or maekawa",
		"-no-lock -crash":  "leave out -no-lock",
		"-crash -pause":    "choose one",
		"maekawa":          `unexpected argument "maekawa"`,
	} {
		require.Contains(t, stagetest.Fail(t, strings.Fields(command)...), want)
	}
}

func TestNoProcessOutlivesAKilledDirector(t *testing.T) {
	flag, line := "-pause", "is paused"
	if !stage.CanPause {
		flag, line = "-crash", "is killed"
	}
	cmd := stagetest.Command(t, flag)
	timeline, err := cmd.StdoutPipe()
	require.NoError(t, err)
	// Every process inherits this pipe, so it ends when the last of them has exited.
	errorsOut, errorsIn, err := os.Pipe()
	require.NoError(t, err)
	defer errorsOut.Close()
	cmd.Stderr = errorsIn
	require.NoError(t, cmd.Start())
	require.NoError(t, errorsIn.Close())

	for lines := bufio.NewScanner(timeline); !strings.Contains(lines.Text(), line); {
		require.True(t, lines.Scan(), "the bank ended before %q", line)
	}
	require.NoError(t, cmd.Process.Kill())
	require.Error(t, cmd.Wait())

	_ = errorsOut.SetReadDeadline(time.Now().Add(time.Minute)) // where pipes have none, the test's own timeout serves
	_, err = io.ReadAll(errorsOut)
	require.NoError(t, err)
}

func TestWrongBalanceIsAnError(t *testing.T) {
	require.EqualError(t, report(balances{checking: 11_000}, 0), "the bank closed with $11,000, and should have $21,000")
}

func TestLedgerRefusesALateWriteOnceTheSuccessorHasRead(t *testing.T) {
	l := newLedger(balances{checking: 1, savings: 2})
	_, err := l.read(7, []string{checking, savings})
	require.NoError(t, err)
	_, err = l.read(8, []string{savings})
	require.NoError(t, err)

	require.EqualError(t, l.write(7, balances{checking: 0, savings: 3}), "token 7 is stale")
	_, err = l.read(7, []string{savings})
	require.EqualError(t, err, "token 7 is stale")
	require.Equal(t, balances{checking: 1, savings: 2}, l.balances)
}
