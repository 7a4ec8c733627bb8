package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"
)

// lookupTimeout lets a resolver get past two silent name servers, at the usual five seconds each.
const lookupTimeout = 15 * time.Second

// A HostProvider looks the servers' names up again whenever the client reconnects. Give it to [zk.WithHostProvider].
// The client's own provider looks them up only once, and so never finds a server whose address has changed.
//
// The zero value is ready to use, for one call of [zk.Connect].
type HostProvider struct {
	// Resolver looks up the names. If it is nil, the default resolver does.
	Resolver *net.Resolver

	lookupHost func(ctx context.Context, name string) ([]string, error) // replaces Resolver in tests

	mu         sync.Mutex
	hosts      []*host
	dials      int // calls of Next
	roundStart int // the dial that last succeeded, or that followed the client's last pause
}

var _ zk.HostProvider = (*HostProvider)(nil)

// A host is one entry of the client's list of servers.
type host struct {
	name, port string
	endpoints  []*endpoint // from the last look-up that succeeded
	lookingUp  bool
}

type endpoint struct {
	address  string
	lastDial int // zero if it has not been dialled
}

// Init implements [zk.HostProvider]. It fails only if no name resolves, since a server that is down may have no address.
func (p *HostProvider) Init(servers []string) error {
	if p.lookupHost == nil {
		p.lookupHost = p.Resolver.LookupHost
	}
	for _, server := range servers {
		name, port, err := net.SplitHostPort(server)
		if err != nil {
			return fmt.Errorf("zookeeper: %w", err)
		}
		p.hosts = append(p.hosts, &host{name: strings.TrimSpace(name), port: strings.TrimSpace(port), lookingUp: true})
	}
	p.roundStart = 1
	errs := make([]error, len(p.hosts))
	var lookups sync.WaitGroup
	for i, h := range p.hosts {
		lookups.Go(func() { errs[i] = p.lookUp(h) })
	}
	lookups.Wait()
	if p.Len() == 0 {
		return errors.Join(errors.New("zookeeper: no server has an address"), errors.Join(errs...))
	}
	return nil
}

// Len implements [zk.HostProvider].
func (p *HostProvider) Len() (addresses int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, h := range p.hosts {
		addresses += len(h.endpoints)
	}
	return addresses
}

// Next implements [zk.HostProvider]. It returns the address that was dialled longest ago.
//
// The look-ups that it starts serve later calls. Waiting for them would let a slow name server hold up a reconnection,
// and every caller of [zk.Conn.Server], whose mutex the client holds here.
func (p *HostProvider) Next() (server string, retryStart bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var candidates []*endpoint
	for _, h := range p.hosts {
		candidates = append(candidates, h.endpoints...)
		if !h.lookingUp {
			h.lookingUp = true
			go func() { _ = p.lookUp(h) }() // on failure the old addresses stay
		}
	}
	// Ties fall at random, so that clients spread over the servers.
	rand.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
	next := slices.MinFunc(candidates, func(a, b *endpoint) int { return cmp.Compare(a.lastDial, b.lastDial) })

	p.dials++
	if retryStart = next.lastDial >= p.roundStart; retryStart {
		p.roundStart = p.dials
	}
	next.lastDial = p.dials
	return next.address, retryStart
}

// Connected implements [zk.HostProvider].
func (p *HostProvider) Connected() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.roundStart = p.dials
}

// lookUp renews the endpoints of h, and clears h.lookingUp, which the caller has set.
func (p *HostProvider) lookUp(h *host) error {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	ips, err := p.lookupHost(ctx, h.name)

	p.mu.Lock()
	defer p.mu.Unlock()
	h.lookingUp = false
	if len(ips) == 0 {
		return err
	}
	known := h.endpoints
	h.endpoints = nil
	for _, ip := range ips {
		e := &endpoint{address: net.JoinHostPort(ip, h.port)}
		if i := slices.IndexFunc(known, func(old *endpoint) bool { return old.address == e.address }); i >= 0 {
			e = known[i]
		}
		h.endpoints = append(h.endpoints, e)
	}
	return nil
}
