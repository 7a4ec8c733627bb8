package dmutex

import (
	"context"
	"iter"

	"github.com/godmutex/go-dmutex/internal/grant"
)

// Holders returns the valid holds of a name, lowest token first, and none if it is free or only cached. Of very many
// readers it returns 1,024. The answer may be out of date when it arrives, so it is for routing and for people, never for
// deciding who may enter.
//
// It takes a few round trips however many other names are in use. It waits for a silent member until that is evicted:
// under Centralized only for one that may have the name, and otherwise for any. If the coordinator or its deputy has
// just failed, it may also wait until that one is replaced. A node without a lease gives ErrNoQuorum. While the group has
// members of the first release, the error names them.
func (n *Node) Holders(ctx context.Context, name string) (holders []Claim, err error) {
	for holders, err = range n.Watch(ctx, name) {
		break
	}
	return holders, err
}

// Watch yields the result of Holders, and again after each change. With Lead and Config.Info it tells every replica
// where the leader is.
//
// A slow reader misses only older states, and slows no holder. A change of members shows no gap: the last state stands
// until the new one is known, and a dead holder is shown until it is evicted.
//
// If the node has no lease, or the group has members of the first release, Watch yields that error once and goes on.
// When ctx ends or the node shuts down, it yields that error and ends.
func (n *Node) Watch(ctx context.Context, name string) iter.Seq2[[]Claim, error] {
	return func(yield func([]Claim, error) bool) {
		if err := n.checkCall(name); err != nil {
			yield(nil, err)
			return
		}
		n.driver.Watch(ctx, name, func(holders []grant.Holder, err error) bool {
			if err != nil {
				return yield(nil, err)
			}
			return yield(convert(holders, claimOfHolder), nil)
		})
	}
}

func claimOfHolder(h grant.Holder) Claim {
	return Claim{Addr: h.Addr, Shared: h.Shared, Token: Token(h.Token), Age: h.Age, Info: h.Info, Note: h.Note}
}
