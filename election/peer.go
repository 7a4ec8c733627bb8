package election

// A Peer is a process that takes part in elections.
type Peer struct {
	Addr     string // what its transport's Addr returns
	Priority int    // the highest wins
}

// Outranks reports whether p wins against q: by higher priority, then by higher address, compared as strings.
func (p Peer) Outranks(q Peer) bool {
	if p.Priority != q.Priority {
		return p.Priority > q.Priority
	}
	return p.Addr > q.Addr
}
