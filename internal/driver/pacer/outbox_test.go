package pacer

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// drain sends all that is ready, and returns each packet after its address.
func drain(o *Outbox) (sent []string) {
	for batch := o.Take(); batch != nil; batch = o.Take() {
		batch.Each(func(to string, packet []byte) { sent = append(sent, to+" "+string(packet)) })
		o.Done(batch)
	}
	return sent
}

func TestLeasePacketsGoFirstAndStatusLast(t *testing.T) {
	for _, sendMayBlock := range []bool{false, true} {
		o := NewOutbox(sendMayBlock)
		o.Add("a", wire.Status, []byte("page"))
		o.Add("a", wire.Locks, []byte("request"))
		o.Add("a", wire.Raft, []byte("renewal"))
		o.Add("a", wire.Locks, []byte("release"))
		o.Add("b", wire.Membership, []byte("beacon"))
		require.Equal(t, []string{"a renewal", "b beacon", "a request", "a release", "a page"}, drain(o))
		require.True(t, o.Empty())
		require.False(t, o.Ready())
	}
}

func TestABlockedSenderHoldsUpOnlyItsOwnLaneWhichIsBounded(t *testing.T) {
	o, bulk := NewOutbox(true), make([]byte, 1<<20)
	o.Add("a", wire.Locks, []byte("first"))
	blocked := o.Take()
	for range 100 {
		o.Add("a", wire.Locks, bulk)
	}
	o.Add("a", wire.Raft, []byte("renewal"))
	o.Add("b", wire.Locks, []byte("request"))
	require.Equal(t, []string{"a renewal", "b request"}, drain(o))
	require.False(t, o.Empty())

	blocked.Each(func(_ string, packet []byte) { require.Equal(t, "first", string(packet)) })
	o.Done(blocked)
	require.Equal(t, maxPeerLaneBytes/len(bulk), len(drain(o)))
	require.True(t, o.Empty())
}

func TestAnswersToACrowdOfStrangersLeaveRoomForRenewals(t *testing.T) {
	o := NewOutbox(true)
	for i := range 2 * maxLanesOfClass {
		o.Add(strconv.Itoa(i), wire.Status, []byte("page"))
	}
	o.Add("a", wire.Raft, []byte("renewal"))
	sent := drain(o)
	require.Equal(t, "a renewal", sent[0])
	require.Equal(t, 1+maxLanesOfClass, len(sent))
}

func TestSteadyTrafficAllocatesNothing(t *testing.T) {
	o, packet := NewOutbox(false), make([]byte, 100)
	require.Zero(t, testing.AllocsPerRun(100, func() {
		o.Add("a", wire.Locks, packet)
		o.Done(o.Take())
	}))
}

func TestLockMessagesWaitOnlyForASenderThatCannotBlock(t *testing.T) {
	for _, sendMayBlock := range []bool{false, true} {
		o := NewOutbox(sendMayBlock)
		o.Add("a", wire.Raft, []byte("renewal"))
		o.Take()
		require.False(t, o.WritingLocks())
		o.Add("a", wire.Locks, []byte("request"))
		batch := o.Take()
		require.Equal(t, !sendMayBlock, o.WritingLocks())
		o.Done(batch)
		require.False(t, o.WritingLocks())
	}
}
