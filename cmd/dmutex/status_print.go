package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/status"
)

// printJSON prints the report in the shape of dmutex.Status.
func printJSON(out io.Writer, report *status.Report) error {
	members := make([]dmutex.MemberStatus, len(report.Members))
	for i, m := range report.Members {
		members[i] = dmutex.MemberStatus(m)
	}
	encoded, err := json.Marshal(struct {
		Coordinator string
		Members     []dmutex.MemberStatus
		Locks       []*status.Lock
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
	table := newTable(out)
	table.row("MEMBER", "ROLE", "NAME")
	for _, m := range report.Members {
		table.row(m.Addr, either(m.Addr == report.Coordinator, "coordinator", "member"), m.Name)
	}
	for _, m := range report.Members {
		if m.Unreachable != "" {
			fmt.Fprintln(table, escapeControls(fmt.Sprintf("%s is unreachable %s", m.Addr, m.Unreachable)))
		}
	}
	if len(report.Voters) > 0 {
		fmt.Fprintln(table)
		table.row("VOTER", "ANSWERS")
	}
	for _, v := range report.Voters {
		table.row(v.Addr, either(v.Answers, "yes", "NO"))
	}
	if change := report.VoterChange; change != nil {
		fmt.Fprintln(table, escapeControls("The voters are being changed to "+strings.Join(change.To, ", ")))
		if len(change.WaitingFor) > 0 {
			fmt.Fprintln(table, escapeControls("That waits for "+strings.Join(change.WaitingFor, ", ")+" to run with both lists"))
		}
	}

	fmt.Fprintln(table)
	if err := table.Flush(); err != nil {
		return err
	}
	return printLocks(out, report, "No lock is")
}

// printLocks has a column for notes, and one for Info, only if some claim has one. If there is no claim, it
// prints a sentence that begins with none.
func printLocks(out io.Writer, report *status.Report, none string) error {
	locks := report.Locks()
	if len(locks) == 0 {
		_, err := fmt.Fprintln(out, none, either(report.Problem == "", "in use.", "known to be in use."))
		return err
	}
	hasNotes := slices.ContainsFunc(report.Entries, func(e *status.Entry) bool { return e.Note != "" })
	hasInfo := slices.ContainsFunc(report.Entries, func(e *status.Entry) bool { return e.Info != "" })
	table := newTable(out)
	row := func(note, info string, cells ...string) {
		if hasNotes {
			cells = append(cells, note)
		}
		if hasInfo {
			cells = append(cells, info)
		}
		table.row(cells...)
	}
	row("NOTE", "INFO", "MEMBER", "STATE", "MODE", "AGE", "TOKEN", "LOCK")
	for _, lock := range locks {
		rows := func(state string, claims []status.Claim) {
			for _, c := range claims {
				row(c.Note, c.Info, c.Addr, state, either(c.Shared, "shared", "exclusive"),
					status.Age(c.Age), either(c.Token != 0, strconv.FormatInt(c.Token, 10), ""), lock.Name)
			}
		}
		rows("holds", lock.Holders)
		rows("lost", lock.Lost)
		rows("waits", lock.Waiters)
	}
	return table.Flush()
}

// A table aligns its rows, and keeps what is in them text.
type table struct{ *tabwriter.Writer }

func newTable(out io.Writer) table { return table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = status.Text(cmp.Or(cell, "-"))
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
