package driver

import "sync"

// The faults that package dmutextest offers.

// Expire ends the lease, and returns once the contexts of its holds have ended. The member joins again.
func (d *Driver) Expire(cause error) {
	now := d.beginUrgentEvent()
	ended := d.lease
	d.member.Expire(now, cause)
	d.endEvent()
	if ended != nil {
		<-ended.contextsEnded
	}
}

// Isolate is Expire, and fails the member's store calls with cause until heal is called. Isolations may overlap.
func (d *Driver) Isolate(cause error) (heal func()) {
	d.beginUrgentEvent()
	d.isolations++
	d.member.FailStoreCalls(cause)
	d.endEvent()
	d.Expire(cause)
	return sync.OnceFunc(func() {
		d.beginUrgentEvent()
		defer d.endEvent()
		if d.isolations--; d.isolations == 0 {
			d.member.FailStoreCalls(nil)
		}
	})
}
