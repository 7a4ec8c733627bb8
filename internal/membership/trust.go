package membership

// TrustedUntil returns the readings of the two clocks at which CheckLease ends the lease unless it is renewed, or the
// zero Time if there is no lease.
func (m *Machine) TrustedUntil() Time {
	if !m.leased() {
		return Time{}
	}
	return m.own.trustedUntil
}
