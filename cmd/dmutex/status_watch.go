package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/internal/status"
)

// watchInterval is the least time between two questions of --watch. It asks again and again, rather than use Node.Watch,
// so that it also shows waiters, lost holds and whole semaphores, and works through a witness.
const watchInterval = 250 * time.Millisecond

// follow prints a report, and then each one that differs from the one before. It returns only with an error.
func (s *statusReader) follow(ctx context.Context, asker *status.Outsider, report *status.Report) error {
	var shown, trouble string
	var err error
	for rest := watchInterval; ; {
		problem := ""
		if err != nil {
			problem = describe(err)
		} else if problem = strings.TrimPrefix(report.Problem, linePrefix); s.digest(report) != shown {
			if !s.asJSON {
				fmt.Printf("%s--- %s\n", either(shown == "", "", "\n"), time.Now().Format("2006-01-02 15:04:05.000"))
			}
			if err := s.print(report); err != nil {
				return err
			}
			shown = s.digest(report)
		}
		if problem != trouble {
			say("%s", either(problem == "", "the status is complete again", problem))
			trouble = problem
		}

		time.Sleep(rest)
		began := time.Now()
		if report, err = s.fetch(ctx, asker); ctx.Err() != nil {
			return s.explain(ctx.Err())
		}
		rest = watchInterval
		if err == nil && report.Problem == "" {
			rest = max(rest, 4*time.Since(began)) // a large group should not spend its time on being watched
		}
	}
}

// digest returns what a report would print, without the ages and the order that they decide.
func (s *statusReader) digest(report *status.Report) string {
	var claims []string
	for _, lock := range report.Locks() {
		for state, list := range [][]status.Claim{lock.Holders, lock.Lost, lock.Waiters} {
			for _, c := range list {
				c.Age = 0
				claims = append(claims, fmt.Sprintln(lock.Name, state, c))
			}
		}
	}
	slices.Sort(claims)
	rest := *report
	rest.Entries = nil
	var digest strings.Builder
	_ = s.write(&digest, &rest) // a Builder does not fail
	return digest.String() + strings.Join(claims, "")
}
