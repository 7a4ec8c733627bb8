package main

import (
	"fmt"
	"maps"
	"sync"

	"github.com/godmutex/go-dmutex/dmutex"
)

// A ledger is what the lock guards: the balances, in the account process. It knows nothing of who holds a lock. It
// only remembers the highest token that each account has seen, and refuses lower ones.
type ledger struct {
	mu       sync.Mutex
	balances balances
	highest  map[string]dmutex.Token
}

func newLedger(opening balances) *ledger {
	return &ledger{balances: maps.Clone(opening), highest: map[string]dmutex.Token{}}
}

// read checks the token too. If only write did, a late holder's write could land between its successor's read and
// write, and be wiped out.
func (l *ledger) read(token dmutex.Token, accounts []string) (balances, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.fence(token, accounts); err != nil {
		return nil, err
	}
	found := balances{}
	for _, account := range accounts {
		found[account] = l.balances[account]
	}
	return found, nil
}

// write sets all of the balances, or none.
func (l *ledger) write(token dmutex.Token, updated balances) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.fence(token, updated.accounts()); err != nil {
		return err
	}
	maps.Copy(l.balances, updated)
	return nil
}

func (l *ledger) fence(token dmutex.Token, accounts []string) error {
	for _, account := range accounts {
		if token < l.highest[account] {
			return fmt.Errorf("token %d is stale", token)
		}
	}
	for _, account := range accounts {
		l.highest[account] = token
	}
	return nil
}
