package sim

// Redial implements member.Host.
func (p *process) Redial(string) {}
