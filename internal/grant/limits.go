package grant

// Limits lower two bounds, so that a simulation with a few names meets what otherwise takes thousands: passes that span
// many events, and congested links. A field that is zero leaves its bound as it is.
type Limits struct {
	VisitsPerEvent uint64 // see Budget
	CongestedBytes int    // see link.Config
}
