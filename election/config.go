package election

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/transport"
)

const (
	defaultTimeout = time.Second
	minTimeout     = time.Millisecond
)

// Config describes one [Elector]. Transport and Peers are required.
type Config struct {
	// Transport is closed by the elector, and by a failed Start.
	Transport transport.Transport

	// Peers lists all peers, this one included, in ring order. Letter case and surrounding spaces in an address are
	// ignored. Electors whose peers, priorities or Algorithm differ ignore each other, and log an error.
	Peers []Peer

	// Algorithm is Bully by default.
	Algorithm Algorithm

	// Timeout is the silence after which a peer counts as crashed, one second by default. A shorter one replaces a
	// dead coordinator sooner, and a slow one more often. Give all peers the same.
	Timeout time.Duration

	// Logger gets each change of coordinator at the info level. If it is nil, errors go to standard error.
	Logger *zap.Logger
}

// A roster is the peers in the one form that every elector derives, however its list was written.
type roster struct {
	peers       []Peer         // with canonical addresses
	written     []string       // each peer's address as in Config
	position    map[string]int // by canonical address
	self        int
	fingerprint uint64 // of the algorithm and peers
}

func canonical(addr string) string { return strings.ToLower(strings.TrimSpace(addr)) }

func (c Config) check() error {
	if c.Transport == nil {
		return errors.New("Config.Transport is nil: set it, for example from transport.ListenTCP")
	}
	if err := c.Algorithm.check(); err != nil {
		return fmt.Errorf("Config.Algorithm: %w", err)
	}
	if c.Timeout != 0 && c.Timeout < minTimeout {
		return fmt.Errorf("Config.Timeout is %v: use at least %v, or zero for %v", c.Timeout, minTimeout, defaultTimeout)
	}
	listed := make(map[string]bool)
	for i, peer := range c.Peers {
		addr := canonical(peer.Addr)
		if addr == "" {
			return fmt.Errorf("Config.Peers[%d].Addr is empty: set it to the Addr of that peer's transport", i)
		}
		if listed[addr] {
			return fmt.Errorf("Config.Peers has %q twice: list each peer once", addr)
		}
		listed[addr] = true
	}
	if self := c.Transport.Addr(); !listed[canonical(self)] {
		return fmt.Errorf("Config.Peers lacks %q, the address of Config.Transport: list this peer too, spelled so", self)
	}
	return nil
}

// roster takes a Config that has passed its check. Order means nothing to Bully, and a ring has no first peer.
func (c Config) roster() roster {
	byAddr := func(p, q Peer) int { return cmp.Compare(canonical(p.Addr), canonical(q.Addr)) }
	first := slices.Index(c.Peers, slices.MinFunc(c.Peers, byAddr))
	r := roster{peers: slices.Concat(c.Peers[first:], c.Peers[:first]), position: make(map[string]int)}
	if c.Algorithm == Bully {
		slices.SortFunc(r.peers, byAddr)
	}
	description := []byte(c.Algorithm.String())
	for i, peer := range r.peers {
		addr := canonical(peer.Addr)
		r.written = append(r.written, strings.TrimSpace(peer.Addr))
		r.peers[i].Addr, r.position[addr] = addr, i
		description = fmt.Appendf(description, " %q %d", addr, peer.Priority)
	}
	hash := fnv.New64a()
	_, _ = hash.Write(description) // a hash takes every write
	r.self, r.fingerprint = r.position[canonical(c.Transport.Addr())], hash.Sum64()
	return r
}
