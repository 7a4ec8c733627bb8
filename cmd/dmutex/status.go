package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/godmutex/go-dmutex/internal/status"
	"github.com/godmutex/go-dmutex/transport"
)

const statusHelp = `Usage: dmutex status --group G [--lock NAME] [--watch] [--json] [flags] ADDR

Show the members, the voters, and who holds and awaits each lock, the longest
wait first. ADDR is any member or witness, which asks the others. This command
does not join the group, and nobody needs to reach it.

A claim "holds", "waits", or is "lost": its lease ended or it was revoked, and
its owner has not released it. A semaphore's slots are shown together.

If a member is silent, it prints the rest, names the member and exits with 1.
If ADDR itself gives no answer, it exits with 69. Once --watch has had an
answer, it reports such trouble and goes on.

Example:
  dmutex status --group jobs --secret-file /etc/dmutex/secret 10.0.0.1:7000
`

// exitIncomplete says that what was printed lacks some member's claims.
const exitIncomplete = 1

// A statusReader is one invocation of `dmutex status`.
type statusReader struct {
	outsider
	lock          string
	watch, asJSON bool
}

func showStatus(args []string) error {
	var s statusReader
	if err := s.parse(args); err != nil {
		return err
	}
	return s.talk(func(ctx context.Context, t transport.Transport) error {
		asker := status.NewOutsider(t, s.group)
		report, err := s.fetch(ctx, asker)
		if err != nil {
			return err
		}
		if s.watch {
			return s.follow(ctx, asker, report)
		}
		if err := s.print(report); err != nil || report.Problem == "" {
			return err
		}
		return exit{exitIncomplete, errors.New(report.Problem)}
	})
}

func (s *statusReader) parse(args []string) error {
	f := newFlags("status", statusHelp)
	f.text(&s.lock, "lock", "show only the lock or the semaphore of this `name`")
	f.toggle(&s.watch, "watch", "print again after each change, until interrupted")
	f.toggle(&s.asJSON, "json", "print JSON on one line, with ages in nanoseconds")
	s.defineFlags(f)
	operands, err := f.parse(args)
	if err != nil {
		return err
	}
	if len(operands) != 1 {
		return f.usageError("give the address of one member, as in `dmutex status --group jobs 10.0.0.1:7000`")
	}
	if f.given["lock"] {
		err = checkLockName(s.lock)
	}
	return cmp.Or(s.setAddr(operands[0]), err, f.require("group"))
}

func (s *statusReader) fetch(ctx context.Context, asker *status.Outsider) (*status.Report, error) {
	query := status.Query{Lock: s.lock, Lost: true}
	report, err := asker.Ask(ctx, s.addr, query, s.timeout)
	if err != nil {
		return nil, s.explain(err)
	}
	// Members of the first release send all their claims.
	report.Entries = slices.DeleteFunc(report.Entries, func(e *status.Entry) bool { return !query.Covers(e.Lock) })
	return report, nil
}

func (s *statusReader) print(report *status.Report) error {
	out := bufio.NewWriter(os.Stdout)
	return cmp.Or(s.write(out, report), out.Flush())
}

func (s *statusReader) write(out io.Writer, report *status.Report) error {
	switch {
	case s.asJSON:
		return printJSON(out, report)
	case s.lock != "":
		return printLocks(out, report, status.Text(s.lock)+" is not")
	}
	return printTables(out, report)
}
