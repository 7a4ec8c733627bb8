package status

import "time"

// The sizes of a page, as Entry.size counts them.
const (
	minPageBytes = 2 << 10 // also that of the first page, which goes to many askers at once
	maxPageBytes = 64 << 10
)

// A pace decides how large a page to ask for, and when to repeat a question.
//
// Pages share links with the renewals of leases, and a packet that is on its way cannot be overtaken. So pages start
// small, and grow only while they come back about as quickly as the quickest did. Any queue on the way, be it of this
// asker's pages or of another's, makes them shrink again. A question is repeated only well after its page should have
// come, because each repeat puts another copy of the page on the link.
type pace struct {
	patience    time.Duration
	pageBytes   int
	repeatAfter time.Duration
	quickest    time.Duration // of the pages after the first, which may have waited for its report; negative if none
}

func newPace(patience time.Duration) *pace {
	p := &pace{patience: patience, pageBytes: minPageBytes, quickest: -1}
	p.repeatAfter = p.soonestRepeat()
	return p
}

func (p *pace) soonestRepeat() time.Duration { return min(p.patience/32, 100*time.Millisecond) }

// tolerableQueue is for how long pages may hold up other packets.
func (p *pace) tolerableQueue() time.Duration {
	return min(max(p.patience/50, 10*time.Millisecond), 100*time.Millisecond)
}

// noteRepeat doubles the wait before the next repeat.
func (p *pace) noteRepeat() { p.repeatAfter = max(min(2*p.repeatAfter, p.patience/10), p.repeatAfter) }

// notePage takes the time from first asking for a page to its arrival.
func (p *pace) notePage(first bool, took time.Duration) {
	p.repeatAfter = min(max(2*took, p.soonestRepeat()), p.patience/4)
	if first {
		return
	}
	if p.quickest < 0 || took < p.quickest {
		p.quickest = took
	}
	switch queue := took - p.quickest; {
	case queue > p.tolerableQueue():
		p.pageBytes = max(p.pageBytes/2, minPageBytes)
	case queue < p.tolerableQueue()/2:
		p.pageBytes = min(2*p.pageBytes, maxPageBytes)
	}
}
