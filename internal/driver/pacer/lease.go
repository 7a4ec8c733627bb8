package pacer

import "github.com/godmutex/go-dmutex/internal/timing"

// SetLease replaces the lease given to New, for a client that has only now learnt the group's.
func (p *Pacer) SetLease(lease timing.Lease) { p.lease = lease }
