package wire

import "math"

// A Topic is the first field of every message on a link. A member ignores a topic that it does not know.
type Topic uint8

// The topics. docs/protocol.md gives their fields.
const (
	TopicAlgorithm Topic = iota + 1
	TopicElection

	// The hand-over.
	TopicAskReport
	TopicReportClaim
	TopicReportDone
	TopicClaim
	TopicOpen
	TopicEndClaim
	TopicClaimEnded

	// Tries.
	TopicProbe
	TopicEndProbe
	TopicFinding

	// Finding cut links.
	TopicSuspect
	TopicPing

	// A report in a silent member's place, within a term.
	TopicAskStandIn
	TopicKeep
	TopicStandInDone

	// What a coordinator tells its deputy, and the deputy's acknowledgement.
	TopicResetNotes
	TopicNote
	TopicEraseNote
	TopicAskNoted
	TopicNoted

	// Watches and revocations, at level 2.
	TopicWatch
	TopicWatchMore
	TopicEndWatch
	TopicHolder
	TopicHoldersDone
)

// Topic appends a topic.
func (w *Writer) Topic(t Topic) { w.Uint(uint64(t)) }

// Topic reads a topic.
func (r *Reader) Topic() Topic { return Topic(r.UintUpTo(math.MaxUint8)) }
