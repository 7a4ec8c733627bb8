package dmutex

import "github.com/godmutex/go-dmutex/internal/member"

// Idle reports whether a node remembers nothing about any name.
func Idle(n *Node) (idle bool) {
	n.driver.Inspect(func(m *member.Member, _ member.Time) { idle = m.Idle() })
	return idle
}
