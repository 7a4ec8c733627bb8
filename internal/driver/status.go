package driver

import (
	"context"

	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/status"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// Status asks every member what it holds and awaits. It returns a report even with an error, unless it asked nobody.
func (d *Driver) Status(ctx context.Context) (*status.Report, error) {
	if d.running.Err() != nil {
		return nil, ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return d.status.Gather(ctx)
}

// A statusHost is a Driver as its status.Exchange sees it. Its methods are called without the mutex.
type statusHost Driver

func (h *statusHost) Send(to string, packet []byte) {
	d := (*Driver)(h)
	d.beginUrgentEvent() // the transport's handler calls this, and a renewal may be next on its connection
	defer d.endEvent()
	d.outbox.Add(to, wire.Status, packet)
}

func (h *statusHost) View() *membership.View {
	d := (*Driver)(h)
	d.beginEvent()
	defer d.endEvent()
	return d.member.View()
}

func (h *statusHost) NotServing() error {
	d := (*Driver)(h)
	serving := d.member.Serving(d.beginEvent())
	d.endEvent()
	if serving {
		return nil
	}
	return d.noQuorum(d.obstacle())
}

func (h *statusHost) Unreachable(addr string) error { return (*Driver)(h).unreachable(addr) }

func (h *statusHost) OwnReport() *status.Report {
	d := (*Driver)(h)
	uses, report := d.member.Uses(d.beginEvent()), &status.Report{Coordinator: d.member.Coordinator()}
	d.endEvent()
	for _, u := range uses {
		report.Entries = append(report.Entries,
			status.Entry{Lock: u.Name, Holding: u.Holding, Claim: status.Claim{Shared: u.Shared, Token: u.Token, Age: u.Age}})
	}
	return report
}
