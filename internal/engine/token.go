package engine

// A token is the view's epoch followed by the view's Lamport time. Each grant is causally later than the conflicting
// release before it, so the time rises along a name's holders with nothing stored for the name.
const (
	timeBits = 26
	maxTime  = 1<<timeBits - 1
)

// stamp returns the present as epoch and time.
func (s *session) stamp() uint64 { return s.view.Epoch<<timeBits | min(s.clock.Now(), maxTime) }

func (s *session) drawToken() int64 {
	s.clock.Tick()
	return int64(s.stamp())
}

// hasTokens reports whether the view's time has room for another token. Without it nothing is granted.
func (s *session) hasTokens() bool { return s.clock.Now() < maxTime }

// tokensRunLow reports whether it is time to ask for a new view, whose time starts from zero.
func (s *session) tokensRunLow() bool { return s.clock.Now() > maxTime/2 }
