package storetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/godmutex/go-dmutex/dmutex/store"
)

const (
	racers = 8
	rounds = 20
)

// checkInterruptedSwaps ends contexts at all stages of a call. Nobody else writes, so a conflict can only come from a
// store that misreports the interruption, or that resends the write and meets its own first attempt.
func checkInterruptedSwaps(g group) error {
	var written []store.Record
	for round := range rounds {
		hurried, r := g, store.Record{Key: fmt.Sprint("member-", round)}
		ctx, cancel := context.WithTimeout(g.ctx, time.Duration(round*round)*20*time.Microsecond)
		hurried.ctx = ctx
		err := hurried.write(&r, []byte("lease"))
		cancel()
		if errors.Is(err, store.ErrConflict) {
			return fmt.Errorf("with no other writer: %w", err)
		} else if err == nil {
			written = append(written, r)
		}
	}
	_, err := g.wantAmong(written...)
	return err
}

func checkRacingSwaps(g group) error {
	for round := range rounds {
		r := store.Record{Key: fmt.Sprint("view-", round)}
		// Race to create it, then to rewrite it, and then with half of the racers deleting it.
		for _, deleters := range []int{0, 0, racers / 2} {
			var err error
			if r, err = g.race(r, deleters); err != nil {
				return err
			}
			if r.Value == nil {
				err = g.want()
			} else {
				err = g.want(r)
			}
			if err != nil {
				return err
			}
		}
		if r.Value != nil {
			if err := g.write(&r, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// race has several callers swap the same version, and returns what the one winner wrote.
func (g group) race(from store.Record, deleters int) (store.Record, error) {
	winners := make(chan store.Record, racers)
	err := together(racers, func(i int) error {
		r, value := from, fmt.Appendf(nil, "racer %d", i)
		if i < deleters {
			value = nil
		}
		err := g.write(&r, value)
		if err == nil {
			winners <- r
		} else if errors.Is(err, store.ErrConflict) {
			return nil
		}
		return err
	})
	if err != nil {
		return from, err
	}
	if len(winners) != 1 {
		return from, fmt.Errorf("%d of %d swaps of version %d succeeded, want one", len(winners), racers, from.Version)
	}
	return <-winners, nil
}

// checkFreshListings lists from many callers at once, which tempts a store to share a listing that began too early.
func checkFreshListings(g group) error {
	return together(racers, func(i int) error {
		r := store.Record{Key: fmt.Sprint("member-", i)}
		for round := range rounds {
			if err := g.write(&r, []byte(strconv.Itoa(round))); err != nil {
				return err
			}
			if _, err := g.wantAmong(r); err != nil {
				return err
			}
		}
		return nil
	})
}

// checkAtomicListings lists while a walker moves. At every instant it has one foot down, or two that are one step
// apart, and both counters have reached its front foot. Feet and counters lie at both ends of the order of keys, so
// that a store that reads in pieces is caught whichever way it reads.
func checkAtomicListings(g group) error {
	w := walker{group: g, counters: []store.Record{{Key: "a-counter"}, {Key: "z-counter"}}}
	if err := w.step(); err != nil {
		return err
	}
	for range rounds {
		err := together(3, func(i int) error {
			if i == 0 {
				return cmp.Or(w.step(), w.step(), w.step())
			}
			listed, err := g.list()
			if err != nil {
				return err
			}
			return checkFootprints(listed)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

type walker struct {
	group
	counters []store.Record
	foot     store.Record
	steps    int
}

func (w *walker) step() error {
	w.steps++
	value := []byte(strconv.Itoa(w.steps))
	front := store.Record{Key: fmt.Sprintf("%c-foot-%d", "by"[w.steps%2], w.steps)}
	err := cmp.Or(w.write(&w.counters[0], value), w.write(&w.counters[1], value), w.write(&front, value))
	if err == nil && w.steps > 1 {
		err = w.write(&w.foot, nil)
	}
	w.foot = front
	return err
}

func checkFootprints(listed map[string]store.Record) error {
	var feet, counters []int
	for key, r := range listed {
		n, err := strconv.Atoi(string(r.Value))
		if err != nil {
			return fmt.Errorf("a listing has key %q with %s, which nobody wrote", key, show(r.Value))
		}
		if key == "a-counter" || key == "z-counter" {
			counters = append(counters, n)
		} else {
			feet = append(feet, n)
		}
	}
	keys := slices.Sorted(maps.Keys(listed))
	if len(counters) != 2 || len(feet) == 0 || slices.Max(feet)-slices.Min(feet) > 1 {
		return fmt.Errorf("a listing has the keys %q, which were never all the keys at one instant", keys)
	}
	if slices.Min(counters) < slices.Max(feet) {
		return fmt.Errorf("a listing has the keys %q with counters at %v, which is older than those keys", keys, counters)
	}
	return nil
}
