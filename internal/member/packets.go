package member

import (
	"errors"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/relay"
	"github.com/godmutex/go-dmutex/internal/wire"
)

var errStranger = errors.New("its Group, Lease or Voters differ from this member's")

// Receive handles a packet. Of one on the Status channel, which is for the driver, it returns the sender and the body.
func (m *Member) Receive(now Time, from string, encoded []byte) (statusFrom string, status []byte) {
	return m.receive(now, from, encoded, false)
}

func (m *Member) receive(now Time, from string, encoded []byte, relayed bool) (statusFrom string, status []byte) {
	m.Check(now)
	if m.phase == stopped {
		return "", nil
	}
	m.reader.Reset(encoded)
	packet := wire.DecodePacket(m.reader)
	err := m.reader.Err()
	switch {
	case err != nil, !m.isRecipient(packet.To):
	case packet.Channel == wire.Status:
		return from, packet.Body
	case packet.Channel == wire.RollCall:
		err = m.receiveRollCall(from, packet.Body)
	case packet.Channel == wire.Relay:
		err = m.receiveRelay(from, &packet)
	case !m.identity.accepts(&packet):
		// A witness of level 1 tells a client of views too, if the client has dialled it. Greetings find a wrong group.
		if m.client == nil {
			err = errStranger
		}
	case packet.Channel == wire.Envelopes:
		var inner relay.Delivery
		if inner, err = m.openEnvelope(from, packet.Body); inner.Packet != nil {
			return m.receive(now, inner.From, inner.Packet, true) // which is no envelope, so this goes no deeper
		}
	case m.awaitsWelcome:
	case packet.Channel == wire.Locks:
		err = m.receiveLocks(from, packet.To, packet.Body)
	case packet.Channel == wire.Membership && m.phase < retiring:
		if m.server != nil && !relayed {
			m.server.NoteMember(from) // so that the answer to a newcomer's knock goes into no envelope
		}
		err = m.membership.Receive(now, from, packet.Body)
	case packet.Channel == wire.Raft && m.raft != nil:
		err = m.raft.Receive(now.Mono, from, packet.Body)
	}
	m.logRefusal(from, err)
	m.finish()
	return "", nil
}

// isRecipient reports whether a packet for the given incarnation, or for none in particular, is for this process.
func (m *Member) isRecipient(to uint64) bool { return to == 0 || to == m.membership.Incarnation() }

func (m *Member) logRefusal(from string, err error) {
	if err != nil && m.limiter.Allow(m.now.Mono, from) {
		m.config.Logger.Error("refused a message", zap.String("from", from), zap.Error(err))
	}
}

// send sends to whoever has the address.
func (m *Member) send(to string, channel wire.Channel, body []byte) { m.sendTo(to, 0, channel, body) }

// sendTo sends a packet that only the given incarnation takes.
func (m *Member) sendTo(to string, incarnation uint64, channel wire.Channel, body []byte) {
	m.writer.Reset()
	wire.Packet{
		Channel: channel, Body: body, To: incarnation, Fingerprint: m.identity.fingerprint, GroupHash: m.identity.groupHash,
	}.Encode(m.writer)
	m.transmit(to, incarnation, channel, m.writer.Record())
}
