package membership

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A snapshot is what this process knows of the store. The records are those of the latest listing. The view is from
// that listing too, or is a later one that its writer has told of.
type snapshot struct {
	*environment
	store  *storeClient
	reader *wire.Reader

	listed   bool
	listedAt time.Duration
	records  map[string]*observedRecord
	keys     []string                 // of records, sorted
	keysAt   map[address.Key][]string // the keys that were listed with each address

	view        *View  // nil if the store has none; the pointer changes only with the view
	level       int    // of view
	viewValue   string // as last listed, to save decoding it again
	viewVersion int64
	viewAfter   uint64          // a listing with a higher call ID began when view was known
	unreadable  error           // why the view cannot be read, if it is of another format
	deleted     map[string]bool // the members of view whose records are known to have been deleted

	lastEpoch  uint64        // the highest ever seen
	nextViewAt time.Duration // no view may be written before
	revision   uint64        // rises with each listing, and each view that is adopted
}

// An observedRecord is a member's record as last listed.
type observedRecord struct {
	record
	addr      address.Key
	version   int64
	since     time.Duration // when the first reply with this version arrived, which is after it was written
	expiresAt time.Duration // from when this version may be deleted
	renewals  int           // that were seen, each sent after its owner had heard of the one before
}

// forget drops everything but lastEpoch, because the store has been replaced.
func (s *snapshot) forget() {
	*s = snapshot{environment: s.environment, store: s.store, reader: s.reader, lastEpoch: s.lastEpoch, revision: s.revision}
}

// applyListing takes a listing that began after the last one was applied. It reports whether that has settled which
// members are deleted. If not, it takes another listing.
func (s *snapshot) applyListing(result storecall.Result) (settled bool) {
	s.listed, s.listedAt = true, s.now.Mono
	s.revision++

	var view *store.Record
	records := make(map[string]*observedRecord, len(result.Records))
	s.keys, s.keysAt = s.keys[:0], make(map[address.Key][]string, len(result.Records))
	for i, r := range result.Records {
		switch {
		case r.Key == viewKey:
			view = &result.Records[i]
		case strings.HasPrefix(r.Key, memberPrefix):
			o := s.observe(r)
			records[r.Key], s.keys, s.keysAt[o.addr] = o, append(s.keys, r.Key), append(s.keysAt[o.addr], r.Key)
		}
	}
	slices.Sort(s.keys)
	s.readView(view, result.ID)

	earlier := s.records
	s.records = records
	return s.findDeleted(earlier, result.ID)
}

func (s *snapshot) observe(r store.Record) *observedRecord {
	o := s.records[r.Key]
	if o != nil && o.version == r.Version {
		return o
	}
	content, err := decodeRecord(s.reader, r.Value)
	switch {
	case o == nil:
		o = new(observedRecord)
	case content.acknowledged == 0 || content.acknowledged > o.acknowledged:
		o.renewals++
	default:
		content.acknowledged = o.acknowledged // renewals that overlap count as one, in whatever order they land
	}
	o.record = content
	o.addr, o.version, o.since = address.New(o.member.Addr).Key(), r.Version, s.now.Mono
	o.expiresAt = o.since + timing.Lease(o.lease).Expiry()
	if err != nil {
		o.expiresAt = never // its lease is unknown
		if s.limiter.Allow(s.now.Mono, "record") {
			s.config.Logger.Error("cannot read a member's record", zap.String("key", r.Key), zap.Error(err))
		}
	}
	return o
}

func (s *snapshot) readView(r *store.Record, listingID uint64) {
	// A listing that was under way when a view was adopted may show an earlier one.
	overtaken := s.view != nil && listingID <= s.viewAfter
	if r == nil {
		if overtaken {
			return
		}
		if s.view != nil {
			s.nextViewAt = s.now.Mono + s.longestLease().Expiry() // somebody has emptied the store, and holders must find out
		}
		s.view, s.viewVersion, s.viewValue, s.unreadable = nil, 0, "", nil
		return
	}
	if s.view != nil && string(r.Value) == s.viewValue {
		s.viewVersion = r.Version
		return
	}
	view, err := decodeView(r.Value)
	switch {
	case err != nil:
		s.view, s.viewVersion, s.unreadable = nil, r.Version, fmt.Errorf("cannot read the group's view: %w", err)
		return
	case overtaken && view.Epoch < s.view.Epoch:
		return
	case s.view == nil || view.ID != s.view.ID || view.Epoch != s.view.Epoch:
		s.setView(view)
	}
	s.viewValue, s.viewVersion = string(r.Value), r.Version
}

func (s *snapshot) setView(view *View) {
	view.dropSenselessTerm()
	if s.view != nil && view.Epoch > s.lastEpoch {
		s.nextViewAt = nextEpochAt(s.now.Mono, s.nextViewAt, view.Epoch-s.lastEpoch)
	} else {
		s.nextViewAt = s.now.Mono + epochCost
	}
	s.view, s.level, s.viewAfter, s.unreadable = view, view.Level(), s.store.lastCallID, nil
	s.lastEpoch = max(s.lastEpoch, view.Epoch)
}

// adopt takes a view that is known to have replaced the present one in the store, without a listing.
func (s *snapshot) adopt(view *View, version int64) {
	// A member is removed only once its record is deleted. Keeping the record would let a late request admit it again.
	for _, position := range removedPositions(s.view, view) {
		key := s.view.Members[position].Key
		delete(s.records, key)
		delete(s.deleted, key)
	}
	s.keys = slices.DeleteFunc(s.keys, func(key string) bool { return s.records[key] == nil })
	s.setView(view)
	s.viewValue, s.viewVersion = "", version
	s.revision++
}

// findDeleted finds the members whose records were deleted. A missing record alone does not show that, because a
// listing's values may be newer than its keys: the store reads the keys, J creates its record and is admitted, and the
// store reads the view. So the record must have been seen before, or the listing begun after the view was known.
func (s *snapshot) findDeleted(earlier map[string]*observedRecord, listingID uint64) (settled bool) {
	// A client's listings may leave out the others' records.
	if clear(s.deleted); s.view == nil || s.config.Client {
		return true
	}
	for _, member := range s.view.Members {
		switch {
		case s.records[member.Key] != nil:
		case listingID > s.viewAfter || earlier[member.Key] != nil:
			if s.deleted == nil {
				s.deleted = map[string]bool{}
			}
			s.deleted[member.Key] = true
		default:
			clear(s.deleted)
			return false
		}
	}
	return true
}

// members returns those of the view, or none if there is no view.
func (s *snapshot) members() []Member {
	if s.view == nil {
		return nil
	}
	return s.view.Members
}

// usesTerms is View.UsesTerms in constant time.
func (s *snapshot) usesTerms() bool {
	return s.view != nil && s.view.Settings.hasCoordinator() && s.level >= TermsLevel
}

// version returns the version of a record, or zero if it was not listed.
func (s *snapshot) version(key string) int64 {
	if o := s.records[key]; o != nil {
		return o.version
	}
	return 0
}

// addrInUse reports whether another record has a member's address. Such a member is not admitted, so a process that
// keeps restarting stays out until it has stayed up for a lease.
func (s *snapshot) addrInUse(member Member) bool {
	keys := s.keysAt[address.New(member.Addr).Key()]
	return slices.ContainsFunc(keys, func(key string) bool { return key != member.Key && s.records[key] != nil })
}

// stillRenewing reports whether a member's record had changed lately, by its own lease, when it was listed.
func (s *snapshot) stillRenewing(key string) bool {
	o := s.records[key]
	return o != nil && s.listedAt-o.since < timing.Lease(o.lease).StillRenewing()
}

// commonLease returns the lease that all the members have, or zero if they differ. It is known if all were listed.
func (s *snapshot) commonLease(members []Member) (lease time.Duration, known bool) {
	for i, member := range members {
		switch o := s.records[member.Key]; {
		case o == nil:
			return 0, false
		case i == 0:
			lease = o.lease
		case o.lease != lease:
			lease = 0
		}
	}
	return lease, len(members) > 0
}

// shortestLease returns the least lease among this process and the listed members of the view.
func (s *snapshot) shortestLease() timing.Lease {
	shortest := s.lease
	for _, member := range s.members() {
		if o := s.records[member.Key]; o != nil && o.expiresAt != never {
			shortest = min(shortest, timing.Lease(max(o.lease, timing.MinLease)))
		}
	}
	return shortest
}

// longestLease returns the greatest lease among this process and the listed members of the view.
func (s *snapshot) longestLease() timing.Lease {
	longest := s.config.Settings.Lease
	for _, member := range s.members() {
		if o := s.records[member.Key]; o != nil {
			longest = max(longest, o.lease)
		}
	}
	return timing.Lease(longest)
}
