package algorithm_test

import (
	"errors"
	"fmt"
	"slices"

	"github.com/godmutex/go-dmutex/internal/algorithm"
)

// This file is the contract as a checker. It sees only what a host sees, and shares no code with the algorithms.

type phase uint8

const (
	idle phase = iota
	waiting
	holding
)

// A client is what one member's host knows about one name.
type client struct {
	phase  phase
	mode   algorithm.Mode
	wanted bool
}

func (c *client) grant() error {
	if c.phase != waiting {
		return errors.New("a grant came while no request waited")
	}
	c.phase = holding
	return nil
}

func (c *client) hear(wanted bool) error {
	if c.phase == idle {
		return errors.New("a notice came while no request was out")
	}
	c.wanted = wanted
	return nil
}

// clients has every member's client for one name.
type clients []client

func (cs clients) count(phase phase) (writers, readers int) {
	for _, c := range cs {
		switch {
		case c.phase != phase:
		case c.mode == exclusive:
			writers++
		default:
			readers++
		}
	}
	return writers, readers
}

func (cs clients) inUse() bool {
	return slices.ContainsFunc(cs, func(c client) bool { return c.phase != idle })
}

func (cs clients) checkExclusion() error {
	if writers, readers := cs.count(holding); writers > 0 && writers+readers > 1 {
		return fmt.Errorf("%d writers and %d readers hold at once", writers, readers)
	}
	return nil
}

// checkAtRest applies when no message is on its way. If it passes every time, all requests are granted even though
// holders release only when they hear that they are wanted, and a withdrawn request has kept nobody out.
func (cs clients) checkAtRest() error {
	writers, readers := cs.count(holding)
	waitingWriters, waitingReaders := cs.count(waiting)
	switch {
	case writers+readers == 0 && waitingWriters+waitingReaders > 0:
		return errors.New("deadlock: requests wait, and nobody holds")
	case waitingReaders > 0 && writers+waitingWriters == 0:
		return errors.New("a reader waits, and there is no writer")
	}
	for who, c := range cs {
		inTheWay := waitingWriters > 0 || c.mode == exclusive && waitingReaders > 0
		switch {
		case c.phase != holding:
		case inTheWay && !c.wanted:
			return fmt.Errorf("member %d keeps another waiting, and has not heard", who)
		case !inTheWay && c.wanted && c.mode == shared:
			return fmt.Errorf("reader %d believes that a writer waits, and none does", who)
		}
	}
	return nil
}
