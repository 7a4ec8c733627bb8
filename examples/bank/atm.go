package main

import (
	"context"
	"errors"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
)

// An atm is a process that changes balances which another process keeps.
type atm struct {
	node   *dmutex.Node
	ledger *ledgerClient
	say    func(format string, args ...any) // adds a line to the timeline
}

// deposit adds to an account, under the lock of the same name.
func (a *atm) deposit(ctx context.Context, account string, amount dollars) error {
	return a.underLock(ctx, account, func(token dmutex.Token) error {
		return a.add(token, balances{account: amount})
	})
}

// transfer moves money under the locks of both accounts. Also takes them in one fixed order, so transfers in opposite
// directions cannot deadlock.
func (a *atm) transfer(ctx context.Context, from, to string, amount dollars) error {
	return a.underLock(ctx, from, func(token dmutex.Token) error {
		return a.add(token, balances{from: -amount, to: amount})
	}, dmutex.Also(to))
}

// add reads, changes and writes balances. If two ATMs do so at once, the later write wipes out the earlier.
//
// The ledger sees the token at both steps. So once the next holder has read, this one can no longer write.
func (a *atm) add(token dmutex.Token, amounts balances) error {
	current, err := a.ledger.read(token, amounts.accounts())
	if err != nil {
		return err
	}
	time.Sleep(50 * time.Millisecond) // count the notes
	for account, amount := range amounts {
		current[account] += amount
	}
	return a.ledger.write(token, current)
}

// underLock runs update under a lock, and again if the lock was lost before update had its effect.
func (a *atm) underLock(ctx context.Context, name string, update func(dmutex.Token) error, opts ...dmutex.Option) error {
	for {
		a.say("asks for the lock")
		written := false
		err := a.node.Do(ctx, name, func(_ context.Context, token dmutex.Token) error {
			a.say("holds the lock, with token %d", token)
			err := update(token)
			written = err == nil
			return err
		}, opts...)

		switch {
		case written:
			return nil // even with ErrLost: the ledger took the write, and a second would pay twice
		case errors.Is(err, dmutex.ErrLost):
			a.say("has lost the lock, and starts over")
		default:
			return err
		}
	}
}
