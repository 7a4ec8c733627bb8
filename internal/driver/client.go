package driver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/godmutex/go-dmutex/internal/relay"
	"github.com/godmutex/go-dmutex/internal/setting"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
	"github.com/godmutex/go-dmutex/transport"
)

// A client gives up on a group that it cannot reach at all, as it is most likely started with the wrong address. It
// knows no lease yet to take these times from.
const (
	welcomeCheckInterval = 200 * time.Millisecond
	refusedPatience      = time.Second      // with addresses that all refuse connections
	silentPatience       = 15 * time.Second // with addresses from which nothing comes
)

func (d *Driver) isClient() bool { return len(d.config.Member.Via) > 0 }

// Redial goes through the outbox as an empty packet, so that it comes before the next greeting, and without the mutex.
func (h *memberHost) Redial(addr string) { h.outbox.Add(addr, wire.Relay, nil) }

// transmit passes on one packet of the outbox.
func (d *Driver) transmit(to string, packet []byte) {
	if len(packet) > 0 {
		d.config.Transport.Send(to, packet)
	} else if connector, ok := d.config.Transport.(transport.Connector); ok {
		connector.Redial(to)
	}
}

// awaitWelcome waits until a member has welcomed the client, and then fits the driver to the lease that it has learnt.
func (d *Driver) awaitWelcome(ctx context.Context) error {
	var refusedSince, silentSince time.Time
	for ctx.Err() == nil {
		interval, cancel := context.WithTimeout(ctx, welcomeCheckInterval)
		welcomed := d.await(interval.Done(), func() bool { return !d.member.AwaitsWelcome() })
		cancel()
		if welcomed {
			d.adoptLease()
			return nil
		}

		d.beginEvent()
		verdicts, refusal := d.member.Verdicts(), d.member.Refusal()
		d.endEvent()
		if refusal != nil {
			return refusal
		}
		allRefuse, anyAnswers, problems := d.judge(verdicts)
		if !allRefuse || refusedSince.IsZero() {
			refusedSince = time.Now()
		}
		if anyAnswers || silentSince.IsZero() {
			silentSince = time.Now()
		}
		if time.Since(refusedSince) >= refusedPatience || time.Since(silentSince) >= silentPatience {
			return problems
		}
	}
	return fmt.Errorf("%w: %w: %w", ctx.Err(), ErrNoQuorum, d.explain(d.obstacle()))
}

var credentials = setting.Wording{
	Library: "its secret in TCPConfig.Secret, or a certificate that it accepts in TCPConfig.TLS",
	Command: "its secret in --secret-file or DMUTEX_SECRET, or a certificate that it accepts in --tls-cert",
}

// judge adds what the transport knows to the verdicts on a client's addresses. It returns whether every address has been
// given up or fails without a timeout, whether any leads to a member that may yet become ready, and the error that Join
// gives if it stops waiting now. The caller must not have the mutex.
func (d *Driver) judge(verdicts []relay.Verdict) (allRefuse, anyAnswers bool, problems error) {
	allRefuse = true
	var final, misconfigured bool
	for _, v := range verdicts {
		var timeout net.Error
		problem, cause := v.Refusal, d.unreachable(v.Addr)
		switch {
		case v.Final:
			final = true
		case cause != nil:
			problem = fmt.Errorf("cannot reach %q: %w", v.Addr, cause)
			misconfigured = misconfigured || errors.Is(cause, transport.ErrMisconfigured)
			allRefuse = allRefuse && (!errors.As(cause, &timeout) || !timeout.Timeout())
		case v.Refusal != nil:
			allRefuse, anyAnswers = false, true
		default:
			problem, allRefuse = fmt.Errorf("%q does not answer", v.Addr), false
		}
		problems = setting.Join(problems, problem)
	}
	if misconfigured {
		problems = setting.Errorf("%w: check that %s leads to this group, and give %s", problems, setting.Via, credentials)
	} else if !final {
		problems = fmt.Errorf("%w: %w", ErrNoQuorum, setting.Errorf(
			"%w: check that %s leads to running members, such as those of `dmutex serve --clients`", problems, setting.Via))
	}
	return allRefuse, anyAnswers, problems
}

func (d *Driver) adoptLease() {
	d.beginUrgentEvent()
	d.durations = timing.Lease(d.member.Lease())
	d.pacer.SetLease(d.durations)
	d.endEvent()
	d.setOwner()
}

// Lease returns the member's Lease, which a client may have taken from the group.
func (d *Driver) Lease() timing.Lease { return d.durations }
