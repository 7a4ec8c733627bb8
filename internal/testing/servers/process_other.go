//go:build !linux

package servers

import "fmt"

// A process is never started here: only Linux can end a child when its parent dies.
type process struct{}

func (*Cluster) spawn(string, []string) (*process, error) {
	return nil, fmt.Errorf("%w: it needs Linux", ErrNotInstalled)
}

func (*process) pause()          {}
func (*process) resume()         {}
func (*process) kill()           {}
func (*process) hasExited() bool { return true }
func (*process) succeeds() bool  { return false }
