package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/wire"
)

const (
	maxRevocations = 1024 // under way or remembered; further askers will repeat theirs

	// keepRevocation is how long a revocation goes on, and its verdict is remembered, after it was last asked for.
	// Carrying out a repeated question again would turn a success into "no such hold".
	keepRevocation = 30 * time.Second

	// forwardPatience is how long a witness waits for a sign of life from a member before it tries the next.
	forwardPatience = time.Second
)

// ErrNotHeld is the error that package dmutex exports and documents.
var ErrNotHeld = errors.New("dmutex: no such hold")

// A Revocation asks a member to revoke a hold for a process outside the group. That process needs none of the group's
// settings, and causes no change of view.
type Revocation struct {
	Lock  string
	Token int64
	By    string // who asks, for the holder's log
}

func (r Revocation) encode(w *wire.Writer) {
	w.String(r.Lock)
	w.Uint(uint64(r.Token))
	w.String(r.By)
}

func decodeRevocation(r *wire.Reader) Revocation {
	revocation := Revocation{Lock: decodeText(r), Token: int64(r.UintUpTo(math.MaxInt64)), By: decodeText(r)}
	if revocation.Token != 0 && revocation.Lock == "" {
		r.Fail(errors.New("a revocation names no lock"))
	}
	return revocation
}

// An outcome is what has come of a Revocation. The values go on the wire.
type outcome uint8

const (
	revoked outcome = iota
	notHeld
	failed
)

// A verdict is the error of a revocation, as it travels.
type verdict struct {
	outcome outcome
	reason  string
}

func verdictOf(err error) verdict {
	if err == nil {
		return verdict{}
	}
	v := verdict{outcome: failed, reason: fmt.Sprintf("%.8000s", err)}
	if errors.Is(err, ErrNotHeld) {
		v.outcome = notHeld
	}
	return v
}

func (v verdict) Error() string        { return v.reason }
func (v verdict) Is(target error) bool { return target == ErrNotHeld && v.outcome == notHeld }

// revoke asks for a revocation. With the scope Group, a witness may pass it on.
func (a *asker) revoke(ctx context.Context, in inquiry, r Revocation) error {
	question := message{kind: kindQuestion, group: a.group, scope: in.scope, revocation: r}
	switch reply, err := a.fetchPage(ctx, in, newPace(in.patience), question); {
	case err != nil:
		return err
	case reply.kind != kindVerdict: // it has taken the question for an ordinary one
		return fmt.Errorf("%s runs a release that cannot revoke a hold: upgrade it", in.addr)
	case reply.verdict.outcome != revoked:
		return reply.verdict
	}
	return nil
}

// revocations are those that this process has lately been asked for.
type revocations struct {
	mu         sync.Mutex
	byQuestion map[question]*revocationState
}

type revocationState struct {
	reply  *message // kindWorking until there is a verdict
	expiry *time.Timer
}

// answerRevocation starts a revocation unless the question is a repeat. It returns the reply, or nil if that has to wait.
func (e *Exchange) answerRevocation(from string, m *message) *message {
	rs, q := &e.revocations, question{from: from, id: m.id}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if state := rs.byQuestion[q]; state != nil {
		state.expiry.Reset(keepRevocation)
		return state.reply
	}
	if len(rs.byQuestion) == maxRevocations {
		return nil
	}
	ctx, cancel := context.WithCancel(e.running)
	state := &revocationState{reply: &message{kind: kindWorking, id: m.id}}
	state.expiry = time.AfterFunc(keepRevocation, func() {
		cancel()
		rs.mu.Lock()
		defer rs.mu.Unlock()
		delete(rs.byQuestion, q)
	})
	if rs.byQuestion == nil {
		rs.byQuestion = map[question]*revocationState{}
	}
	rs.byQuestion[q] = state

	go func() {
		reply := &message{kind: kindVerdict, id: m.id, verdict: verdictOf(e.revoke(ctx, m.scope, m.revocation))}
		rs.mu.Lock()
		state.reply = reply
		rs.mu.Unlock()
		e.host.Send(from, reply.packet())
	}()
	return nil
}

func (e *Exchange) revoke(ctx context.Context, scope Scope, r Revocation) error {
	switch {
	case !e.config.Witness:
		r.By = fmt.Sprintf("%.150s, through %s", r.By, e.config.Addr) // within grant.MaxTextBytes
		return e.host.Revoke(ctx, r)
	case scope == Group:
		return e.forward(ctx, r)
	}
	return fmt.Errorf("%s is only a witness", e.config.Addr) // the asker's view is old, and forwarding again might loop
}

// forward has a member revoke the hold, since a witness takes no part in locking. It tries one after another.
func (e *Exchange) forward(ctx context.Context, r Revocation) error {
	var failure error
	tried, giveUpAt := map[string]bool{}, time.Now().Add(e.config.Lease.WitnessLag())
	for {
		if member := e.untriedMember(tried); member != nil {
			tried[member.Key] = true
			err := e.asker.revoke(ctx, inquiry{addr: member.Addr, scope: Own, patience: forwardPatience}, r)
			if err == nil || errors.Is(err, ErrNotHeld) || ctx.Err() != nil {
				return err
			}
			failure = fmt.Errorf("member %s: %w", member.Addr, err)
			continue
		}
		if time.Now().After(giveUpAt) {
			return cmp.Or(failure, e.host.NotServing(), fmt.Errorf("%w: the group has no members", ErrNotHeld))
		}
		select {
		case <-time.After(e.config.Lease.WitnessLag() / 10):
		case <-ctx.Done():
			return ended(ctx)
		}
	}
}

// untriedMember returns the longest-serving member that can be dialled and has not been tried, or nil.
func (e *Exchange) untriedMember(tried map[string]bool) *membership.Member {
	if view := e.host.View(); view != nil {
		for _, m := range view.Members {
			if !tried[m.Key] && !m.IsClient() {
				return &m
			}
		}
	}
	return nil
}
