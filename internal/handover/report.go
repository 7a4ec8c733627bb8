package handover

import (
	"math"
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/link"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A Report sends the member that gathers reports a claim for each name that this member holds or awaits. The zero value
// has not begun.
type Report struct {
	writer *wire.Writer
	done   bool
}

// Done reports whether the last claim has been sent, and the message that says so.
func (r *Report) Done() bool { return r.done }

// Continue sends as many claims as the budget and the link have room for, and reports whether it did anything. It
// passes each through adopt, which takes note of it and returns what to send.
func (r *Report) Continue(env grant.Environment, l *link.Link, to int, adopt func(grant.Claim) grant.Claim) (worked bool) {
	if r.writer == nil {
		r.writer = wire.NewWriter()
	}
	for ; !r.done && l.HasRoomForBulk(to); worked = true {
		r.writer.Reset()
		if claim, ok := env.Host.NextClaim(); ok {
			r.writer.Topic(wire.TopicReportClaim)
			encodeReportedClaim(r.writer, adopt(claim))
		} else if r.done = env.Host.AllClaimed(); r.done {
			r.writer.Topic(wire.TopicReportDone)
		} else {
			break
		}
		l.Send(to, r.writer.Record())
	}
	return worked
}

func encodeReportedClaim(w *wire.Writer, c grant.Claim) {
	w.String(c.Name)
	w.Uint(uint64(c.Mode))
	w.Bool(c.Holding)
	w.Uint(c.Stamp)
	w.Duration(c.Age)
}

// DecodeReportedClaim reads the fields of wire.TopicReportClaim; r.Err tells whether it could.
func DecodeReportedClaim(r *wire.Reader, intern func([]byte) string) grant.Claim {
	return grant.Claim{
		Name: algorithm.DecodeName(r, intern), Mode: algorithm.DecodeMode(r),
		Holding: r.Bool(), Stamp: r.UintUpTo(math.MaxInt64), Age: r.Duration(),
	}
}

// Seniority returns a claim's rank among those for its name, lowest first. Holders come before all waiters. Waiters
// keep the order that the algorithm had: that of their stamps if it goes by those, and otherwise the time that they
// have waited when their claims arrive.
func Seniority(c grant.Claim, byStamp bool, now time.Duration) int64 {
	switch {
	case c.Holding:
		return math.MinInt64
	case byStamp:
		return int64(c.Stamp)
	}
	return int64(now - c.Age)
}

// continueReport reports once the gatherer has asked and the algorithm exists. So when the view opens anywhere, every
// member can take the algorithm's messages.
func (r *Run) continueReport() bool {
	return !r.report.Done() && r.reportAsked && r.algorithm != nil &&
		r.report.Continue(r.config.Environment, r.link, gathererPosition, r.adopt)
}
