package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

var errNotDialable = errors.New("the peer is not connected, and a host under .invalid is never dialled")

// lookUp returns the IP addresses at which target may be dialled, in the order in which to try them.
//
// It sets no time limit, because the resolver has its own. That waits 5 s by default for one name server before it asks
// the next, so under any shorter limit a silent first server would make every name fail.
func (t *TCP) lookUp(ctx context.Context, target hostPort) ([]*net.TCPAddr, error) {
	if !isDialable(keyOf(target.String())) {
		return nil, errNotDialable
	}
	ips, err := t.resolver.LookupIPAddr(ctx, target.host)
	if err != nil {
		return nil, err
	}
	var permitted []*net.TCPAddr
	for _, ip := range ips {
		addr := &net.TCPAddr{IP: ip.IP, Port: target.port, Zone: ip.Zone}
		if err = t.security.permit(addr); err == nil {
			permitted = append(permitted, addr)
		}
	}
	if permitted == nil {
		return nil, err
	}
	// A name may stand for several members, and Redial asks for another of them.
	first := int(t.redials.Load() % uint64(len(permitted)))
	return slices.Concat(permitted[first:], permitted[:first]), nil
}

// dialAny returns a connection to the first of addrs that accepts one. It dials the next as soon as one has failed or
// has taken nextIPDelay, and gives each the whole timeout. net.Dialer cannot do this for a name: its timeout includes
// the look-up, and a dead first address uses up all of a short one.
func dialAny(ctx context.Context, addrs []*net.TCPAddr, timeout time.Duration) (*socket, error) {
	type result struct {
		tcp net.Conn
		err error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan result)
	var winner *socket
	var failures error
	for pending := 0; pending > 0 || len(addrs) > 0; {
		var nextIsDue <-chan time.Time
		if len(addrs) > 0 {
			go func(addr string) {
				tcp, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", addr)
				results <- result{tcp, err}
			}(addrs[0].String())
			addrs, pending, nextIsDue = addrs[1:], pending+1, time.After(nextIPDelay)
		}
		select {
		case <-nextIsDue:
		case r := <-results:
			switch pending--; {
			case r.err == nil && winner == nil:
				winner, addrs = newSocket(r.tcp.(*net.TCPConn)), nil
				cancel()
			case r.err == nil:
				_ = r.tcp.Close() // nothing was written
			case failures == nil:
				failures = r.err
			default:
				failures = fmt.Errorf("%w; %w", failures, r.err)
			}
		}
	}
	if winner == nil {
		return nil, failures
	}
	return winner, nil
}
