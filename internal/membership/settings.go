package membership

import (
	"errors"
	"fmt"
	"time"

	"github.com/godmutex/go-dmutex/internal/setting"
)

// ErrMismatch matches the error of a member whose settings are not the group's.
var ErrMismatch = errors.New("dmutex: settings differ from the group's")

// Settings are what the members of a view share.
type Settings struct {
	Algorithm string
	Election  string // empty unless the algorithm has a coordinator

	// Lease may differ between members from TermsLevel on. In a view it is then zero, which keeps out every process of
	// BaseLevel.
	Lease time.Duration
}

func (s Settings) hasCoordinator() bool { return s.Election != "" }

// mismatch returns an error that names each setting that differs and must not at the given level, or nil.
func (s Settings) mismatch(group Settings, level int) error {
	var differences []error
	compare := func(name setting.Wording, own, theirs string) {
		if own != "" && theirs != "" {
			differences = append(differences, Difference(name, own, theirs))
		}
	}
	compare(setting.Algorithm, s.Algorithm, group.Algorithm)
	compare(setting.Election, s.Election, group.Election)
	if level < TermsLevel {
		compare(setting.Lease, s.Lease.String(), group.Lease.String())
	}
	if err := setting.Join(differences...); err != nil {
		return fmt.Errorf("%w: %w", ErrMismatch, err)
	}
	return nil
}

// Difference returns an error that says how a setting differs from another process's, or nil if it does not.
func Difference(name setting.Wording, own, theirs string) error {
	if own == theirs {
		return nil
	}
	return setting.Errorf("%s is %q here and %q there", name, own, theirs)
}
