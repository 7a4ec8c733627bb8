//go:build unix

package chaos

import "sync"

// A balancer is the one address that a client knows. It gives each connection to the next member in turn. It checks no
// member's health and never tries a second one, so a dial may well be hung up on, or lead to a stopped process.
type balancer struct {
	addr string

	mu   sync.Mutex
	next int
	open []int // connections, by member
}

// connect picks the member for a connection, which lasts until carry returns.
func (b *balancer) connect(carry func(member int)) {
	b.mu.Lock()
	member := b.next
	b.next = (member + 1) % len(b.open)
	b.open[member]++
	b.mu.Unlock()

	carry(member)

	b.mu.Lock()
	defer b.mu.Unlock()
	b.open[member]--
}

// turnTo gives a member the next turn.
func (b *balancer) turnTo(member int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.next = member
}

func (b *balancer) connections(member int) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.open[member]
}
