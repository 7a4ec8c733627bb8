package dmutex

import (
	"context"
	"fmt"
	"strings"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/backdoor"
	"github.com/godmutex/go-dmutex/internal/driver"
	"github.com/godmutex/go-dmutex/internal/logging"
	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/transport"
)

// A Node is one member of a group. It is safe for concurrent use.
type Node struct {
	driver  *driver.Driver
	addr    string
	lease   timing.Lease
	witness bool
}

func init() {
	backdoor.Driver = func(node any) *driver.Driver { return node.(*Node).driver }
}

// Join makes this process a member of a group, and returns when it can lock. A voter also waits until it votes, so a
// rolling restart may go on to the next one. Starting an embedded group afresh takes all voters and one Lease.
//
// The context bounds only the call. If it ends first, the error says what the node was waiting for: say, a voter that
// cannot be reached and why, or another process that has this one's address. A client does not wait for a
// group that it cannot reach at all: it fails within about a second if every address of Via refuses it, and within 15 s
// if they are silent.
func Join(ctx context.Context, cfg Config) (*Node, error) {
	_, isTCP := cfg.Transport.(*transport.TCP)
	return join(ctx, cfg, joinOptions{founders: 1, ownTransport: isTCP})
}

// joinOptions are what Local knows and a Config does not say.
type joinOptions struct {
	founders     int  // how many members the first view waits for
	ownTransport bool // the transport is this module's, and so is known not to block
}

func join(ctx context.Context, cfg Config, options joinOptions) (*Node, error) {
	cfg, addr, err := prepare(ctx, cfg)
	if err != nil {
		if cfg.Transport != nil {
			driver.CloseUnused(ctx, cfg.Transport)
		}
		return nil, err
	}
	d, err := driver.Join(ctx, driver.Config{
		Member: member.Config{
			Group: cfg.Group, Addr: strings.TrimSpace(addr), Name: cfg.Name, Info: cfg.Info, Priority: cfg.Priority,
			Via: cfg.Via, Witness: cfg.Witness, Voters: cfg.Voters, FormerVoters: cfg.FormerVoters, Founders: options.founders, Level: membership.TermsLevel,
			Settings: member.Settings{
				Algorithm: catalog.Algorithm(cfg.Algorithm), Election: cfg.Election, Lease: cfg.Lease, NoCache: cfg.NoCache,
			},
		},
		Transport: cfg.Transport, SendNeverBlocks: options.ownTransport,
		Store: cfg.Store, Logger: logging.OrDefault(cfg.Logger), OnLost: cfg.OnLost, OnEvent: forDriver(cfg.OnEvent),
	})
	if err != nil {
		return nil, err
	}
	return &Node{driver: d, addr: addr, lease: d.Lease(), witness: cfg.Witness}, nil
}

// prepare returns the normalized config and the transport's address, or why Join cannot begin.
func prepare(ctx context.Context, cfg Config) (_ Config, addr string, err error) {
	if cfg.Transport != nil {
		if addr, err = driver.AddrOf(ctx, cfg.Transport); err != nil {
			return cfg, "", fmt.Errorf("dmutex: join group %q: %w", cfg.Group, err)
		}
	}
	if cfg, err = cfg.normalized(address.New(addr)); err == nil && ctx.Err() != nil {
		err = fmt.Errorf("dmutex: join group %q: %w", cfg.Group, ctx.Err())
	}
	return cfg, addr, err
}

// Addr returns the address of the node's transport.
func (n *Node) Addr() string { return n.addr }

// Err returns nil if the node can lock, ErrNoQuorum while it has no lease, and ErrClosed once Shutdown has begun.
// For a witness, nil means that the store works. It asks nobody, and so suits a readiness probe.
func (n *Node) Err() error { return n.driver.Err() }
