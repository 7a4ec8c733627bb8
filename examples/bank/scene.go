package main

import (
	"fmt"
	"maps"

	"github.com/godmutex/go-dmutex/examples/internal/stage"
)

// direct stages the worst moment: the second ATM begins when the first has read the balance, and has yet to write it.
func direct(s *stage.Stage) error {
	if err := checkFlags(); err != nil {
		return err
	}
	ledgerAddr := s.ReserveAddr()
	cast := s.Start(
		stage.Role{Name: accountProcess, Witness: true}, stage.Role{Name: firstATM}, stage.Role{Name: secondATM})
	account, first, second := cast[0], cast[1], cast[2]
	account.Cue(ledgerAddr)
	s.Await(account, "opens")
	account.Resume()

	first.Cue(ledgerAddr)
	s.Await(first, "reads")
	second.Cue(ledgerAddr)
	if !*noLock {
		s.Await(second, "asks")
		second.Resume()
	}
	switch {
	case *noLock:
		s.Await(second, "reads")
		first.Resume()
		s.Await(first, "is done")
		second.Resume()

	case *crash:
		first.Kill()
		s.Await(second, "writes")
		second.Resume()
		first = first.Restart()
		first.Cue(ledgerAddr)

	case *pause:
		// The first wakes between the second's read and write, where only the token shown at that read can stop it.
		first.Pause()
		s.Await(second, "reads")
		first.Wake()
		first.Resume()
		s.Await(first, "asks")
		first.Resume()
		second.Resume()

	default:
		first.Resume()
	}
	s.Await(first, "is done")
	s.Await(second, "is done")

	closing, err := audit(ledgerAddr)
	if err != nil {
		return err
	}
	return report(closing, s.Finish())
}

// report prints the outcome, and fails if it is not what the flags should lead to.
func report(closing balances, messages uint64) error {
	want := openingBalances()
	switch {
	case *noLock:
		want[checking] += depositAmount
	case *transfers:
		want[checking] += transfersEach * (toChecking - toSavings)
		want[savings] += transfersEach * (toSavings - toChecking)
	default:
		want[checking] += 2 * depositAmount
	}
	if !maps.Equal(closing, want) {
		return fmt.Errorf("the bank closed with %v, and should have %v", closing, want)
	}

	if *noLock {
		fmt.Println("Both ATMs read the same balance, so the second write wiped out the first deposit.")
	}
	fmt.Printf("Lock messages: %d\n", messages)
	if *transfers {
		fmt.Printf("Final balances: %v\nTotal, as at the start: %v\n", closing, closing.total())
	} else {
		fmt.Printf("Final balance: %v\n", closing)
	}
	return nil
}
