package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/status"
	"github.com/godmutex/go-dmutex/transport"
)

const statusHelp = `Usage: dmutex status --group G [--json] [flags] ADDR

Show the members, the voters, and who holds and awaits each lock, the longest
wait first. ADDR is any member or witness, which asks the others. This command
does not join the group, and nobody needs to reach it.

If a member is silent, it prints the rest, names the member and exits with 1.
If ADDR itself gives no answer, it exits with 69.

Example:
  dmutex status --group jobs --secret-file /etc/dmutex/secret 10.0.0.1:7000
`

// exitIncomplete says that what was printed lacks some member's claims.
const exitIncomplete = 1

func showStatus(args []string) error {
	var (
		group    string
		asJSON   bool
		timeout  = 3 * time.Second
		security security
	)
	f := newFlags("status", statusHelp)
	f.text(&group, "group", "the group's `name` (required)")
	f.toggle(&asJSON, "json", "print JSON, with ages in nanoseconds")
	f.duration(&timeout, time.Millisecond, "timeout", "give up if ADDR is silent for this `duration` (default 3s)")
	security.defineFlags(f)
	f.ignore("listen", "advertise", "voters", "former-voters", "lease", "algorithm", "election", "name")
	operands, err := f.parse(args)
	if err != nil {
		return err
	}
	if len(operands) != 1 {
		return f.usageError("give the address of one member, as in `dmutex status --group jobs 10.0.0.1:7000`")
	}
	addr := strings.TrimSpace(operands[0])
	if err := checkAddress(addr); err != nil {
		return exit{exitUsage, err}
	}
	if err := f.require("group"); err != nil {
		return err
	}

	report, err := fetchReport(&security, group, addr, timeout)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	if asJSON {
		err = printJSON(out, report)
	} else {
		err = printTables(out, report)
	}
	if err := cmp.Or(err, out.Flush()); err != nil {
		return err
	}
	if report.Problem != "" {
		return exit{exitIncomplete, errors.New(report.Problem)}
	}
	return nil
}

func fetchReport(security *security, group, addr string, timeout time.Duration) (*status.Report, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	// The transport logs as an error what waiting will not mend, such as a wrong secret.
	logger := newLogger(zap.WarnLevel).WithOptions(zap.Hooks(func(entry zapcore.Entry) error {
		if entry.Level >= zap.ErrorLevel {
			cancel()
		}
		return nil
	}))
	config, err := security.transportConfig("", logger)
	if err != nil {
		return nil, err
	}
	tcp, err := transport.DialTCP(config)
	if err != nil {
		return nil, exit{exitUsage, err}
	}
	defer tcp.Close()

	report, err := status.Ask(ctx, tcp, group, addr, timeout)
	switch {
	case errors.Is(err, context.Canceled):
		return nil, fmt.Errorf("cannot talk to %s, for the reason above", addr)
	case errors.Is(err, status.ErrSilent):
		return nil, fmt.Errorf("no answer from %s in %v: is a member or a witness running there?", addr, timeout)
	case err != nil:
		return nil, fmt.Errorf("asking %s: %w", addr, err)
	}
	return report, nil
}

// printJSON prints the report in the shape of dmutex.Status.
func printJSON(out io.Writer, report *status.Report) error {
	members := make([]dmutex.MemberStatus, len(report.Members))
	for i, m := range report.Members {
		members[i] = dmutex.MemberStatus(m)
	}
	encoded, err := json.Marshal(struct {
		Coordinator string
		Members     []dmutex.MemberStatus
		Locks       []status.Lock
		Voters      []status.Voter
		VoterChange *status.VoterChange `json:",omitempty"`
	}{
		report.Coordinator, members,
		report.Locks(), append([]status.Voter{}, report.Voters...), report.VoterChange,
	})
	if err == nil {
		_, err = fmt.Fprintln(out, escapeControls(string(encoded)))
	}
	return err
}

// printTables puts names in the last column, because long names and wide characters would misalign any after them.
func printTables(out io.Writer, report *status.Report) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = status.Text(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}

	row("MEMBER", "ROLE", "NAME")
	for _, m := range report.Members {
		row(m.Addr, either(m.Addr == report.Coordinator, "coordinator", "member"), m.Name)
	}
	for _, m := range report.Members {
		if m.Unreachable != "" {
			fmt.Fprintln(table, escapeControls(fmt.Sprintf("%s is unreachable %s", m.Addr, m.Unreachable)))
		}
	}
	if len(report.Voters) > 0 {
		fmt.Fprintln(table)
		row("VOTER", "ANSWERS")
	}
	for _, v := range report.Voters {
		row(v.Addr, either(v.Answers, "yes", "NO"))
	}
	if change := report.VoterChange; change != nil {
		fmt.Fprintln(table, escapeControls("The voters are being changed to "+strings.Join(change.To, ", ")))
		if len(change.WaitingFor) > 0 {
			fmt.Fprintln(table, escapeControls("That waits for "+strings.Join(change.WaitingFor, ", ")+" to run with both lists"))
		}
	}

	fmt.Fprintln(table)
	locks := report.Locks()
	if len(locks) == 0 {
		fmt.Fprintln(table, either(report.Problem == "", "No lock is in use.", "No lock is known to be in use."))
	} else {
		row("MEMBER", "STATE", "MODE", "AGE", "TOKEN", "LOCK")
	}
	for _, lock := range locks {
		for i, c := range append(lock.Holders, lock.Waiters...) {
			row(c.Addr, either(i < len(lock.Holders), "holds", "waits"), either(c.Shared, "shared", "exclusive"),
				status.Age(c.Age), either(c.Token != 0, strconv.FormatInt(c.Token, 10), ""), lock.Name)
		}
	}
	return table.Flush()
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
