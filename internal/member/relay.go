package member

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/relay"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// This file connects a member or a witness to the clients. client.go is the other end.

// maxAddrsInRefusal is how many members a refusal names.
const maxAddrsInRefusal = 3

// A proxiedResult is the result of a client's call, with the embedded group that gave it.
type proxiedResult struct {
	storecall.Result
	storeID uint64
}

// A relaySender is a Member as both ends of package relay send through it.
type relaySender struct{ m *Member }

func (s relaySender) Send(to string, message []byte) { s.send(to, wire.Relay, wire.Relay, message) }

func (s relaySender) SendEnvelope(to string, inner wire.Channel, envelope []byte) {
	s.send(to, wire.Envelopes, inner, envelope)
}

// send has a writer of its own, as the member's may hold the packet that is being put into an envelope.
func (s relaySender) send(to string, channel, urgency wire.Channel, body []byte) {
	w := s.m.relayWriter
	w.Reset()
	wire.Packet{Channel: channel, Body: body, GroupHash: s.m.identity.groupHash}.Encode(w)
	s.m.host.Send(to, urgency, w.Record())
}

// A serverHost is a Member as its relay.Server sees it.
type serverHost struct{ relaySender }

func (h serverHost) Call(c storecall.Call) { h.m.callStore(c) }

func (h serverHost) Relays() bool {
	return !h.m.config.Witness && h.m.config.Settings.Algorithm.HasCoordinator() && h.m.phase < retiring
}

func (h serverHost) IsVoter(addr address.Address) bool {
	return h.m.rollCall.voters.Contains(addr) || h.m.raft != nil && h.m.raft.VotersInForce().Contains(addr)
}

func (h serverHost) Refusal() relay.Refusal {
	m := h.m
	switch view := m.membership.View(); {
	case m.config.Witness:
		return relay.Refusal{Reason: relay.NoMember, Detail: m.someMembers(func(p membership.Member) bool { return !p.IsClient() })}
	case !m.config.Settings.Algorithm.HasCoordinator():
		return relay.Refusal{Reason: relay.OtherAlgorithm, Detail: m.config.Settings.Algorithm.String()}
	case m.phase >= steppingDown:
		return relay.Refusal{Reason: relay.NotReady, Detail: "it is shutting down"}
	case m.locks.view == nil && !m.membership.Listed(m.now):
		return relay.Refusal{Reason: relay.NotReady, Detail: fmt.Sprint(m.Obstacle())}
	case view != nil && view.Term == nil && m.locks.view != nil && view.Level() < membership.TermsLevel:
		return relay.Refusal{Reason: relay.Released, Detail: m.someMembers(func(p membership.Member) bool {
			return p.Level() < membership.TermsLevel
		})}
	}
	return relay.Refusal{}
}

// someMembers lists the addresses of a few of the members that pass a test.
func (m *Member) someMembers(test func(membership.Member) bool) string {
	var addrs []string
	if view := m.membership.View(); view != nil {
		for _, member := range view.Members {
			if len(addrs) < maxAddrsInRefusal && test(member) {
				addrs = append(addrs, member.Addr)
			}
		}
	}
	return strings.Join(addrs, ", ")
}

// callStore makes a call of this member's own, or of a client's.
func (m *Member) callStore(c storecall.Call) {
	switch {
	case m.storeFault != nil:
		m.queueResult(storecall.Result{ID: c.ID, Err: m.storeFault})
	case m.client != nil:
		m.client.Call(m.now.Mono, c)
	case m.raft != nil:
		m.raft.Call(m.now.Mono, c)
	default:
		m.host.Call(c)
	}
}

// queueResult keeps a result for finish, which gives it to membership or to the client that made the call.
func (m *Member) queueResult(result storecall.Result) {
	switch {
	case !relay.Owns(result):
		m.results = append(m.results, result)
	case m.raft != nil:
		m.proxied = append(m.proxied, proxiedResult{Result: result, storeID: m.raft.Group()})
		// The store says only once that it was replaced, and this member may have had no call of its own in progress.
		if saysReplaced(result) && !slices.ContainsFunc(m.results, saysReplaced) {
			m.results = append(m.results, storecall.Result{Err: result.Err})
		}
	default:
		m.proxied = append(m.proxied, proxiedResult{Result: result})
	}
}

func saysReplaced(result storecall.Result) bool { return errors.Is(result.Err, storecall.ErrReplaced) }

// answerClients passes on the results of clients' calls. One may start a call whose result comes at once.
func (m *Member) answerClients() {
	for i := 0; i < len(m.proxied); i++ {
		m.server.Result(m.now.Mono, m.proxied[i].Result, m.proxied[i].storeID)
	}
	m.proxied = slices.Delete(m.proxied, 0, len(m.proxied))
}

func (m *Member) relayDeadline() time.Duration {
	switch {
	case m.client != nil:
		return m.client.Deadline()
	case m.server != nil:
		return m.server.Deadline()
	}
	return Never
}

func (m *Member) tickRelay() {
	if m.client != nil {
		m.client.Tick(m.now.Mono)
	} else if m.server.Tick(m.now.Mono) && m.phase < retiring {
		m.membership.Refresh(m.now)
	}
}

func (m *Member) receiveRelay(from string, packet *wire.Packet) error {
	sameGroup := m.identity.accepts(packet)
	switch {
	case m.client != nil:
		defer m.followRelays()
		return m.client.Receive(m.now.Mono, from, packet.Body, sameGroup)
	case m.server != nil:
		return m.server.Receive(m.now.Mono, from, packet.Body, sameGroup)
	}
	return nil
}

func (m *Member) openEnvelope(from string, body []byte) (relay.Delivery, error) {
	switch {
	case m.client != nil:
		return m.client.Open(m.now.Mono, from, body)
	case m.server != nil:
		return m.server.Open(m.now.Mono, from, body)
	}
	return relay.Delivery{}, nil
}

// transmit sends an encoded packet, in an envelope if it is from or for a client.
func (m *Member) transmit(to string, incarnation uint64, channel wire.Channel, packet []byte) {
	switch {
	case channel == wire.Raft || channel == wire.RollCall:
		m.host.Send(to, channel, packet)
	case m.client != nil:
		m.client.Send(m.now.Mono, to, packet, m.linkSilence(incarnation))
	case m.server != nil && m.server.IsClient(to):
		m.server.Send(m.now.Mono, to, packet, m.linkSilence(incarnation))
	default:
		m.host.Send(to, channel, packet)
	}
}

func (m *Member) linkSilence(incarnation uint64) time.Duration {
	if m.locks.term == nil {
		return 0
	}
	return m.locks.term.Silence(m.now.Mono, incarnation)
}

// SendStatus sends a packet of the Status channel. On a client, the empty address stands for whichever relay works.
func (m *Member) SendStatus(now Time, to string, packet []byte) {
	m.Check(now)
	if m.client == nil || to != "" {
		m.transmit(to, 0, wire.Status, packet)
	} else if gatherer := m.client.Gatherer(); gatherer != "" {
		m.host.Send(gatherer, wire.Status, packet)
	}
}
