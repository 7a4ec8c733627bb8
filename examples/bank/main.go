// Bank has two ATMs each deposit $10,000 in an account of $1,000, at the same moment. With the lock it ends at $21,000.
//
//	go run ./examples/bank
//	go run ./examples/bank -no-lock      one deposit is lost: $11,000
//	go run ./examples/bank -crash        an ATM is killed while it holds the lock
//	go run ./examples/bank -pause        an ATM is stopped past its lease, and then writes
//	go run ./examples/bank -transfers    two accounts, and transfers in opposite directions
//	go run ./examples/bank -algorithm maekawa
//
// The ATMs and the account are three processes. The account is a witness: it takes no locks, and is the third voter
// that lets one ATM go on without the other.
//
// Read atm.go first, which uses the lock, and then ledger.go, which checks the tokens. The rest stages the scene.
package main

import (
	"context"
	"errors"
	"flag"
	"net/rpc"
	"runtime"

	"github.com/godmutex/go-dmutex/examples/internal/stage"
)

var (
	noLock    = flag.Bool("no-lock", false, "deposit without the lock, and lose an update")
	crash     = flag.Bool("crash", false, "kill an ATM between its read and its write, and start it again")
	pause     = flag.Bool("pause", false, "stop an ATM past its lease, between its read and its write")
	transfers = flag.Bool("transfers", false, "move money between two accounts, in opposite directions")
)

const (
	accountProcess = "account"
	firstATM       = "atm-1"
	secondATM      = "atm-2"

	checking = "checking"
	savings  = "savings"

	depositAmount dollars = 10_000
	toSavings     dollars = 300 // by the first ATM
	toChecking    dollars = 500 // by the second
	transfersEach         = 3
)

func main() { stage.Main(direct, act) }

func checkFlags() error {
	switch {
	case *noLock && (*crash || *pause || *transfers):
		return errors.New("-crash, -pause and -transfers show what the lock does: leave out -no-lock")
	case *crash && *pause:
		return errors.New("-crash and -pause are two fates for the same ATM: choose one")
	case *pause && !stage.CanPause:
		return errors.New("-pause needs SIGSTOP, which " + runtime.GOOS + " does not have: try -crash")
	}
	return nil
}

func openingBalances() balances {
	if *transfers {
		return balances{checking: 1_000, savings: 20_000}
	}
	return balances{checking: 1_000}
}

// act is one of the three processes. Its brief is the ledger's address.
func act(ctx context.Context, actor *stage.Actor) error {
	if actor.Name == accountProcess {
		if err := serveLedger(actor.Brief, newLedger(openingBalances())); err != nil {
			return err
		}
		actor.Say("opens with %v", openingBalances())
		return nil
	}

	client, err := rpc.Dial("tcp", actor.Brief)
	if err != nil {
		return err
	}
	defer client.Close()
	a := &atm{node: actor.Node, ledger: &ledgerClient{rpc: client, say: actor.Say}, say: actor.Say}
	if err := serveCustomer(ctx, a, actor.Name); err != nil {
		return err
	}
	actor.Wait("is done")
	return nil
}

func serveCustomer(ctx context.Context, a *atm, name string) error {
	switch {
	case *noLock:
		return a.add(0, balances{checking: depositAmount}) // no lock, so no token
	case !*transfers:
		return a.deposit(ctx, checking, depositAmount)
	}
	from, to, amount := checking, savings, toSavings
	if name == secondATM {
		from, to, amount = savings, checking, toChecking
	}
	for range transfersEach {
		if err := a.transfer(ctx, from, to, amount); err != nil {
			return err
		}
	}
	return nil
}
