package driver

import (
	"context"
	"runtime"
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/status"
)

const (
	// namesPerEvent is about the most requests and names that the driver itself looks at in one event.
	namesPerEvent = 2048

	// RefreshView looks for its listing this often, and for this long. Status must also work while the store is down.
	refreshPoll     = 5 * time.Millisecond
	refreshPatience = 500 * time.Millisecond
)

// Status asks every member what it holds and awaits. It returns a report even with an error, unless it asked nobody.
func (d *Driver) Status(ctx context.Context) (*status.Report, error) {
	if d.running.Err() != nil {
		return nil, ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	query := status.Query{Lost: true}
	if d.isClient() {
		return d.status.Delegate(ctx, query, d.durations.StatusTimeout())
	}
	return d.status.Gather(ctx, query)
}

// A statusHost is a Driver as its status.Exchange sees it. Its methods are called without the mutex.
type statusHost Driver

func (h *statusHost) Send(to string, packet []byte) {
	d := (*Driver)(h)
	now := d.beginUrgentEvent() // the transport's handler calls this, and a renewal may be next on its connection
	defer d.endEvent()
	d.member.SendStatus(now, to, packet)
}

func (h *statusHost) View() *membership.View {
	d := (*Driver)(h)
	d.beginEvent()
	defer d.endEvent()
	return d.member.View()
}

func (h *statusHost) RefreshView(ctx context.Context) {
	d := (*Driver)(h)
	ctx, cancel := context.WithTimeout(ctx, refreshPatience)
	defer cancel()
	began := d.beginEvent().Mono
	d.endEvent()
	for ctx.Err() == nil {
		current := d.member.CatchUp(d.beginEvent(), began)
		d.endEvent()
		if current {
			return
		}
		time.Sleep(refreshPoll)
	}
}

func (h *statusHost) Voters() (inForce []string, change *status.VoterChange) {
	d := (*Driver)(h)
	d.beginEvent()
	defer d.endEvent()
	voters := d.member.Voters()
	if len(voters.ChangingTo) > 0 {
		change = &status.VoterChange{To: voters.ChangingTo, WaitingFor: voters.WaitingFor}
	}
	return voters.InForce, change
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

func (h *statusHost) Unreachable(addr string) error {
	if (*Driver)(h).isClient() {
		return nil // it need reach no member in particular
	}
	return (*Driver)(h).unreachable(addr)
}

func (h *statusHost) Revoke(ctx context.Context, r status.Revocation) error {
	return (*Driver)(h).Revoke(ctx, r.Lock, r.Token, r.By)
}

// OwnReport reads the requests in many short events, so it shows each as it was at a slightly different instant.
func (h *statusHost) OwnReport(query status.Query) *status.Report {
	d := (*Driver)(h)
	d.member.Check(d.beginEvent())
	walk := d.member.Walk()
	report, more := &status.Report{Coordinator: d.member.Coordinator()}, !walk.Done()
	d.endEvent()

	for uses := []engine.Use(nil); more; runtime.Gosched() {
		uses, more = d.readUses(walk, uses[:0])
		for _, u := range uses {
			if query.Covers(u.Name) && (query.Lost || !u.Lost) {
				report.Entries = append(report.Entries, &status.Entry{
					Lock: u.Name, Holding: u.Holding, Lost: u.Lost,
					Claim: status.Claim{Shared: u.Shared, Token: u.Token, Age: u.Age, Note: u.Note},
				})
			}
		}
	}
	if len(report.Entries) > 0 {
		report.Entries[0].Info = d.config.Member.Info
	}
	return report
}

// readUses is one event of OwnReport. It reports whether the walk has requests left.
func (d *Driver) readUses(walk *engine.Walk, uses []engine.Use) (_ []engine.Use, more bool) {
	now := d.beginEvent()
	defer d.endEvent()
	for visits := 0; !walk.Done() && visits+len(uses) < namesPerEvent; visits++ {
		r, first := walk.Next(), len(uses)
		uses = r.AppendUses(uses, now.Mono)
		// A hold whose lease is over is lost, even if the engine's pass has not come to it yet.
		if r.State() == engine.Held && r.Owner.(*Hold).lease.over() {
			for i := first; i < len(uses); i++ {
				uses[i].Holding, uses[i].Lost = false, true
			}
		}
	}
	return uses, !walk.Done()
}
