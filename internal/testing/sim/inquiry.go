package sim

import "github.com/godmutex/go-dmutex/internal/engine"

// Revoked implements member.Host.
func (p *process) Revoked(inner *engine.Request, _ string) {
	p.world.failf("%v is revoked, though nobody has asked for that", inner.Owner)
}

// Heard implements member.Host.
func (p *process) Heard(*engine.Inquiry) {
	p.world.failf("%s hears of an inquiry that it has not made", p.addr)
}
