package main

import (
	"maps"
	"net"
	"net/rpc"

	"github.com/godmutex/go-dmutex/dmutex"
)

// A Request is a call from an ATM to the ledger. It is exported because net/rpc wants it so.
type Request struct {
	Token    dmutex.Token
	Accounts []string // to read
	Balances balances // to write
}

// A ledgerService is a ledger in the form that net/rpc serves.
type ledgerService struct{ ledger *ledger }

func (s ledgerService) Read(r Request, reply *map[string]dollars) (err error) {
	*reply, err = s.ledger.read(r.Token, r.Accounts)
	return err
}

func (s ledgerService) Write(r Request, _ *struct{}) error {
	return s.ledger.write(r.Token, r.Balances)
}

// Audit gives all balances, and needs no token.
func (s ledgerService) Audit(_ struct{}, reply *map[string]dollars) error {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	*reply = maps.Clone(s.ledger.balances)
	return nil
}

// serveLedger serves in the background for as long as the process runs.
func serveLedger(addr string, l *ledger) error {
	if err := rpc.RegisterName("Ledger", ledgerService{l}); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", addr)
	if err == nil {
		go rpc.Accept(listener)
	}
	return err
}

func audit(addr string) (all balances, err error) {
	client, err := rpc.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	err = client.Call("Ledger.Audit", struct{}{}, &all)
	return all, err
}

// A ledgerClient calls the ledger, and puts the outcome in the timeline. It waits for every answer, so an ATM always
// knows whether it has written. One that could time out would need an ID on each write, to repeat it safely.
type ledgerClient struct {
	rpc *rpc.Client
	say func(format string, args ...any)
}

func (c *ledgerClient) read(token dmutex.Token, accounts []string) (found balances, err error) {
	if err := c.rpc.Call("Ledger.Read", Request{Token: token, Accounts: accounts}, &found); err != nil {
		c.say("cannot read: the account says %q", err)
		return nil, err
	}
	c.say("reads %v", found)
	return found, nil
}

func (c *ledgerClient) write(token dmutex.Token, updated balances) error {
	if err := c.rpc.Call("Ledger.Write", Request{Token: token, Balances: updated}, nil); err != nil {
		c.say("cannot write %v: the account says %q", updated, err)
		return err
	}
	c.say("writes %v", updated)
	return nil
}
