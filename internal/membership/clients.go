package membership

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// MaxClients is the most clients in a view. The rest of its places are kept for the members that serve them, which must
// be able to come back after a restart.
const MaxClients = MaxMembers - 16

var errNotOwnRecord = errors.New("a client may write only its own record")

// Process returns what the keys of all this process's incarnations begin with.
func (m *Machine) Process() string { return m.keyPrefix }

// AdoptLease sets the Lease of a client that takes the group's. It must come before the first Tick.
func (m *Machine) AdoptLease(lease time.Duration) {
	m.config.Settings.Lease, m.lease, m.beacons.pace = lease, timing.Lease(lease), timing.Lease(lease)
}

// Refresh lists the store, because a record is known to have been deleted.
func (m *Machine) Refresh(now Time) {
	m.CheckLease(now)
	m.lister.request()
	m.step()
}

func (m Member) isServer() bool { return !m.IsClient() }

// processOf returns the Process of a key's owner.
func processOf(key string) string {
	rest, _ := strings.CutPrefix(key, memberPrefix)
	return key[:len(key)-len(rest)+strings.IndexByte(rest, '-')+1]
}

// CheckClientWrite returns an error unless a call writes or deletes a record of the client with the given process and
// address. The view may be nil.
func CheckClientWrite(call storecall.Call, process, addr string, view *View) error {
	owner := Member{Key: call.Key, Addr: addr}
	if !strings.HasPrefix(call.Key, memberPrefix) || processOf(call.Key) != process || !owner.IsClient() {
		return errNotOwnRecord
	}
	if call.Value != nil {
		written, err := decodeRecord(wire.NewReader(nil), call.Value)
		if err != nil {
			return err
		}
		owner = written.member
	} else if view != nil && view.Position(call.Key) >= 0 {
		owner = view.Members[view.Position(call.Key)]
	}
	if owner.Key != call.Key || !address.New(owner.Addr).Equal(address.New(addr)) {
		return errNotOwnRecord
	}
	return nil
}

// An Excerpt is what one client is shown of a listing. Its size does not depend on the number of clients.
type Excerpt struct {
	// Records are the client's own, the coordinator's, by which it learns of a cut link, and the view without the other
	// clients. A client writes no view, and talks only to the coordinator, so it misses nothing.
	Records []store.Record

	Epoch   uint64 // of the view, or zero if there is none
	Members int    // of the whole view
	Full    bool   // the view has no room for this client
}

// An Excerpter makes the excerpts of one listing.
type Excerpter struct {
	shared  []store.Record            // shown to every client as they are
	records map[string][]store.Record // by process

	view        *View // nil if there is none, or it cannot be read
	viewVersion int64
	servers     []int            // the positions of the members that are no clients
	clients     map[string][]int // the positions of the others, by process
	full        bool
}

// NewExcerpter indexes a listing, and keeps its records.
func NewExcerpter(listing []store.Record) *Excerpter {
	e := &Excerpter{records: make(map[string][]store.Record, len(listing))}
	for i, r := range listing {
		if r.Key == viewKey {
			e.readView(r)
		} else if process := processOf(r.Key); e.records[process] == nil {
			e.records[process] = listing[i : i+1 : i+1]
		} else {
			e.records[process] = append(e.records[process], r)
		}
	}
	if e.view != nil {
		e.indexView()
	}
	return e
}

func (e *Excerpter) readView(r store.Record) {
	if view, err := decodeView(r.Value); err == nil {
		e.view, e.viewVersion = view, r.Version
	} else {
		e.shared = append(e.shared, r) // the client will say what is wrong with it
	}
}

func (e *Excerpter) indexView() {
	e.clients = make(map[string][]int, len(e.view.Members))
	clients := 0
	for position, member := range e.view.Members {
		process := processOf(member.Key)
		if !member.IsClient() {
			e.servers = append(e.servers, position)
			continue
		}
		if e.clients[process] = append(e.clients[process], position); e.records[process] != nil {
			clients++ // one without a record has left, and is about to make room
		}
	}
	e.full = clients >= MaxClients || clients+len(e.servers) >= MaxMembers
	if term := e.view.Term; term != nil {
		e.shared = append(e.shared, e.records[processOf(term.Coordinator)]...)
	}
}

// For returns the excerpt for the client with the given process.
func (e *Excerpter) For(process string) Excerpt {
	excerpt := Excerpt{Records: slices.Concat(e.shared, e.records[process])}
	if e.view == nil {
		return excerpt
	}
	positions := slices.Concat(e.servers, e.clients[process])
	slices.Sort(positions)
	shown := *e.view
	shown.Members = make([]Member, len(positions))
	for i, position := range positions {
		shown.Members[i] = e.view.Members[position]
	}
	excerpt.Records = append(excerpt.Records, store.Record{Key: viewKey, Version: e.viewVersion, Value: shown.encode()})
	excerpt.Epoch, excerpt.Members, excerpt.Full = e.view.Epoch, len(e.view.Members), e.full && e.clients[process] == nil
	return excerpt
}
