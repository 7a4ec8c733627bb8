package member

import "github.com/godmutex/go-dmutex/internal/engine"

// Watch starts an inquiry into who holds a name.
func (m *Member) Watch(now Time, q *engine.Inquiry, name string) {
	m.Check(now)
	m.engine.Watch(now.Mono, q, name)
	m.finish()
}

// Revoke starts an inquiry that first has the holds of name with the given token revoked.
func (m *Member) Revoke(now Time, q *engine.Inquiry, name string, token int64) {
	m.Check(now)
	m.engine.Revoke(now.Mono, q, name, token)
	m.finish()
}

// EndInquiry ends an inquiry.
func (m *Member) EndInquiry(now Time, q *engine.Inquiry) {
	m.Check(now)
	m.engine.EndInquiry(now.Mono, q)
	m.finish()
}
