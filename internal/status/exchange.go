package status

import (
	"context"
	"fmt"
	"time"

	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/timing"
)

// outsiderPatience is the longest wait for a silent member on behalf of `dmutex status`, whose user is in a hurry.
const outsiderPatience = 2 * time.Second

// Config describes the member that an Exchange works for.
type Config struct {
	Group   string
	Addr    string
	Lease   timing.Lease
	Witness bool
}

// A Sender sends a packet or loses it. It does not block, and does not keep the packet.
type Sender interface {
	Send(to string, packet []byte)
}

// A Host is the member that an Exchange works for. It is safe for concurrent use.
type Host interface {
	Sender

	// OwnReport returns the member's own claims that the query asks for, and its coordinator.
	OwnReport(Query) *Report

	// View returns the newest view that the member has read, or nil.
	View() *membership.View

	// RefreshView reads the view from the store. It gives up soon if the store does not answer.
	RefreshView(context.Context)

	// Voters returns the voters in force as the member knows them, and the change that is under way or nil.
	Voters() (inForce []string, change *VoterChange)

	// NotServing returns an error if the member has no lease, so that its view may be out of date.
	NotServing() error

	// Revoke revokes a hold. It returns an error that matches ErrNotHeld if there is none.
	Revoke(context.Context, Revocation) error

	// Unreachable returns why the transport cannot reach an address, or nil if it can or does not know.
	Unreachable(addr string) error
}

// An Exchange is a member's end of the Status channel: it asks and it answers. It is safe for concurrent use.
type Exchange struct {
	config  Config
	host    Host
	running context.Context
	asker   *asker

	// Each scope has its own responder, because a report on the Group waits for other members' reports on their Own.
	responders [scopes]*responder

	revocations revocations
}

// NewExchange returns an Exchange that works until running ends. Calls of Gather then fail with its cause.
func NewExchange(running context.Context, config Config, host Host) *Exchange {
	e := &Exchange{config: config, host: host, running: running, asker: newAsker(config.Group, host)}
	e.responders[Own] = newResponder(running, host, e.ownReport)
	e.responders[Group] = newResponder(running, host, e.reportForOutsider)
	return e
}

// Receive handles the body of a packet. It does not wait, and does not keep body.
func (e *Exchange) Receive(from string, body []byte) error {
	switch m, err := decode(body); {
	case err != nil:
		return err
	case m.kind != kindQuestion:
		e.asker.deliver(m)
	case m.group != e.config.Group:
		e.host.Send(from, (&message{kind: kindOtherGroup, id: m.id, group: e.config.Group}).packet())
	case m.revocation.Token != 0:
		if reply := e.answerRevocation(from, m); reply != nil {
			e.host.Send(from, reply.packet())
		}
	default:
		if reply := e.responders[m.scope].answer(from, m); reply != nil {
			e.host.Send(from, reply.packet())
		}
	}
	return nil
}

func (e *Exchange) reportForOutsider(query Query) *Report {
	report, err := e.Gather(WithPatience(e.running, outsiderPatience), query)
	if err != nil {
		report.Problem = fmt.Sprintf("%.8000s", err) // it shares a packet with the list of members
	}
	return report
}
