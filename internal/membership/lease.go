package membership

import (
	"errors"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/storecall"
)

// A leaseHolder creates this process's record and renews it. It knows nothing of views or of other members.
type leaseHolder struct {
	*environment
	store *storeClient

	current      *incarnation // nil between two
	incarnations int          // begun so far
	writeErr     error        // why the last write failed, until one succeeds; a store may allow only reading

	writeTook time.Duration // for the latest write that the store answered
}

// An incarnation is one lease. It ends for good at its first lapse, so a key that was deleted is never trusted again.
type incarnation struct {
	member       Member
	id           uint64        // of member
	version      int64         // of the record; zero until it is known to exist
	versionAfter uint64        // a listing with a higher call ID began when version was known
	acknowledged uint64        // the number of times that version has been learnt
	writtenAt    time.Duration // when the latest write was sent
	renewedAt    time.Duration // when the latest write that succeeded was sent
	trustedUntil Time
	nextWriteAt  time.Duration
	writes       []recordWrite // under way
}

type recordWrite struct {
	callID uint64
	old    int64
	sentAt Time
}

// A writeOutcome is what a store call's result has meant for the lease.
type writeOutcome int

const (
	leaseUnchanged writeOutcome = iota
	leaseCreated
	leaseRenewed
	creationFailed // the record may yet appear, at a version that the incarnation cannot know, so it has to end
	versionUnknown // an earlier write has landed unseen or the record is gone, and only a listing can tell which
)

// held reports whether the incarnation's record is known to have been created.
func (l *leaseHolder) held() bool { return l.current != nil && l.current.version != 0 }

// key returns the key of the incarnation, which is empty between two.
func (l *leaseHolder) key() string {
	if l.current == nil {
		return ""
	}
	return l.current.member.Key
}

// onlyRecord returns the incarnation and the version of its record, or zero if this process may have left others.
func (l *leaseHolder) onlyRecord() (member Member, version int64) {
	if l.current == nil || l.incarnations > 1 {
		return Member{}, 0
	}
	return l.current.member, l.current.version
}

func (l *leaseHolder) trustedUntil() Time {
	if !l.held() {
		return Time{}
	}
	return l.current.trustedUntil
}

func (l *leaseHolder) left(now Time) time.Duration {
	if !l.held() {
		return 0
	}
	until := l.current.trustedUntil
	return max(min(until.Mono-now.Mono, until.Wall-now.Wall), 0)
}

func (l *leaseHolder) begin() {
	l.incarnations++
	c := l.config
	key := newKey(l.keyPrefix, l.incarnations, c.Level, c.Client)
	member := Member{Key: key, Addr: c.Addr, Name: c.Name, Priority: c.Priority}
	l.current = &incarnation{member: member, id: member.ID()}
	l.write(cutReport{})
}

func (l *leaseHolder) end() { l.current = nil }

// renewalDue reports whether to write the record now. A member that wakes late takes an early chance, because it may
// not get another until long after the renewal is due. Clients do not, as a crowd of them would add to the load.
func (l *leaseHolder) renewalDue(timers pace) bool {
	if !l.held() {
		return false
	}
	own := l.current
	early := timers != prompt && !l.config.Client && l.since(own.writtenAt) >= l.lease.EarlyRenewal()
	return early || l.reached(own.nextWriteAt)
}

// write starts a write of the record. Unless it succeeds soon, another follows beside it.
func (l *leaseHolder) write(cuts cutReport) {
	own := l.current
	content := record{lease: l.config.Settings.Lease, member: own.member, cuts: cuts}
	if l.config.Level >= TermsLevel {
		content.acknowledged = own.acknowledged
	}
	// A member that can send and not receive must not keep its record alive for long, as the others wait for its locks.
	overlaps := l.held() && l.since(l.store.answeredAt) < l.lease.StoreTimeout()
	id := l.store.call(storecall.Call{Key: own.member.Key, Old: own.version, Value: content.encode(), Renewal: overlaps})
	own.writes = append(own.writes, recordWrite{callID: id, old: own.version, sentAt: l.now})
	own.writtenAt, own.nextWriteAt = l.now.Mono, l.now.Mono+l.lease.StoreOverlap()
	if l.config.Client {
		// If a thousand clients each repeated a write that is only slow, the store would never catch up.
		// They lose that patience as their leases run out, so that a short outage costs a client no more than a member.
		pause := l.lease.Stretched(l.lease.StoreOverlap(), l.writeTook)
		if l.held() {
			pause = min(pause, l.left(l.now)/3)
		}
		own.nextWriteAt = max(own.nextWriteAt, l.now.Mono+pause)
	}
}

func (l *leaseHolder) armTimers() {
	if l.held() {
		l.wakeAt(l.current.nextWriteAt)
		l.wakeAt(l.now.Mono + min(l.left(l.now), l.lease.WallClockCheck()))
	}
}

func (l *leaseHolder) handleResult(result storecall.Result) writeOutcome {
	own := l.current
	if own == nil {
		return leaseUnchanged
	}
	at := slices.IndexFunc(own.writes, func(w recordWrite) bool { return w.callID == result.ID })
	if at < 0 {
		return leaseUnchanged
	}
	w := own.writes[at]
	own.writes = slices.Delete(own.writes, at, at+1)
	if l.writeErr = l.store.err; answered(result) {
		l.writeTook = l.since(w.sentAt.Mono)
	}

	switch {
	case result.Err == nil:
		l.extend(w, result)
		if w.old == 0 {
			return leaseCreated
		}
		return leaseRenewed
	case w.old == 0:
		return creationFailed
	case w.old != own.version: // another write has overtaken this one
	case errors.Is(result.Err, store.ErrConflict):
		return versionUnknown
	default:
		own.nextWriteAt = min(own.nextWriteAt, w.sentAt.Mono+l.lease.StoreRetry())
	}
	return leaseUnchanged
}

// extend takes a write that has succeeded. The trust counts from when the write was sent, because an observer may
// have seen it at any time since. The cap is that of this very reply: a store that starts afresh waits no longer.
func (l *leaseHolder) extend(w recordWrite, result storecall.Result) {
	own, lease := l.current, l.cappedLease(result.LeaseCap)
	if w.sentAt.Mono >= own.renewedAt {
		own.renewedAt, own.trustedUntil = w.sentAt.Mono, w.sentAt.add(lease.Trust())
		own.nextWriteAt = max(own.nextWriteAt, w.sentAt.Mono+lease.Renewal())
	}
	if w.old == own.version {
		// The other writes under way name the old version, which most stores refuse, so the next does not wait for them.
		own.nextWriteAt = own.renewedAt + lease.Renewal()
		l.learnVersion(result.Version)
	}
}

func (l *leaseHolder) learnVersion(version int64) {
	own := l.current
	own.version, own.versionAfter = version, l.store.lastCallID
	own.acknowledged++
}

// handleListing takes the version that a listing shows for the record, or zero, and reports whether the record is
// gone. Reading the record never extends the lease: nobody knows which write made that version, or when it was sent.
func (l *leaseHolder) handleListing(callID uint64, version int64) (deleted bool) {
	own := l.current
	if !l.held() || callID <= own.versionAfter {
		return false
	}
	if version != 0 && version != own.version {
		own.nextWriteAt = l.now.Mono
		l.learnVersion(version)
	}
	return version == 0
}
