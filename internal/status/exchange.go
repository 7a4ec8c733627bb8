package status

import (
	"context"

	"github.com/godmutex/go-dmutex/transport"
)

// An Exchange is a member's end of the Status channel: it asks and it answers. It is safe for concurrent use.
type Exchange struct {
	*Asker
	desks [scopes]desk // apart, as a report on the Group waits for other members' Own
}

// NewExchange returns an Exchange that answers with what report returns, until running ends. It calls report from at
// most one goroutine for each scope.
func NewExchange(running context.Context, group string, t transport.Transport, report func(Scope) *Report) *Exchange {
	e := &Exchange{Asker: newAsker(group, t)}
	for scope := range scopes {
		e.desks[scope].init(running, t, func() *Report { return report(scope) })
	}
	return e
}

// Receive handles the body of a packet. It does not wait, and does not keep body.
func (e *Exchange) Receive(from string, body []byte) error {
	switch m, err := decode(body); {
	case err != nil:
		return err
	case m.kind != kindQuestion:
		e.deliver(m)
	case m.group != e.group:
		e.transport.Send(from, (&message{kind: kindOtherGroup, id: m.id, group: e.group}).packet())
	default:
		if reply := e.desks[m.scope].answer(from, m); reply != nil {
			e.transport.Send(from, reply.packet())
		}
	}
	return nil
}
