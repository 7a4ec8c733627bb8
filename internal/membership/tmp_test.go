package membership
func (m *Machine) HoldsOffice() bool { return false }
func (m *Machine) StepDown(Time) {}
func (m *Machine) Reset(Time,string) {}
