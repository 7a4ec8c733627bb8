package relay

// Counters count the rarer turns that a Client or a Server has taken.
type Counters struct {
	// At a client:
	RelaysReset    uint64 // given up because the connection ended
	RelaysReplaced uint64 // given up for their silence
	CallsRerouted  uint64 // sent through the other relay, because the preferred one was late
	PathsChanged   uint64 // the same for the way to the coordinator
	StoresReplaced uint64 // results that came from another embedded group than the earlier ones

	// At a server:
	CallsRepeated  uint64 // ignored, because they had come before
	ListingsShared uint64 // that answered several calls
}

// Counters returns the counters so far.
func (c *Client) Counters() Counters { return c.counters }

// Counters returns the counters so far.
func (s *Server) Counters() Counters { return s.counters }
