// Package setting words errors about settings for two kinds of reader. A Go programmer sets Config.Lease, whereas a
// user of the dmutex command gives --lease, and each needs advice in their own terms.
package setting

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Wording is a part of a message, usually the name of a setting, as each kind of reader knows it.
type Wording struct{ Library, Command string }

// String returns the library's wording.
func (w Wording) String() string { return w.Library }

// The settings that are both a field and a flag.
var (
	Group        = Wording{"Config.Group", "--group"}
	Name         = Wording{"Config.Name", "--name"}
	Voters       = Wording{"Config.Voters", "--voters"}
	FormerVoters = Wording{"Config.FormerVoters", "--former-voters"}
	Via          = Wording{"Config.Via", "--via"}
	Lease        = Wording{"Config.Lease", "--lease"}
	Algorithm    = Wording{"Config.Algorithm", "--algorithm"}
	Election     = Wording{"Config.Election", "--election"}
	Advertise    = Wording{"TCPConfig.Advertise", "--advertise"}
	Secret       = Wording{"TCPConfig.Secret", "the secret"}
)

// Errorf is fmt.Errorf for a message that has a Wording among its arguments. The error's text has the library's
// wording, and ForCommand gives the other.
func Errorf(format string, args ...any) error {
	return &wordedError{error: fmt.Errorf(format, args...), format: format, args: args}
}

// Join returns one error whose text is that of all errs with semicolons between them, or nil if there is none.
func Join(errs ...error) error {
	var joined error
	for _, err := range errs {
		if joined == nil {
			joined = err
		} else if err != nil {
			joined = fmt.Errorf("%w; %w", joined, err)
		}
	}
	return joined
}

type wordedError struct {
	error
	format string
	args   []any
}

func (e *wordedError) Unwrap() error { return e.error }

// ForCommand returns the text of err with the command's side of each Wording in it. It finds them through any
// wrapping with %w. All other text stays as it is, even a lock's name that happens to be "Config.Lease".
func ForCommand(err error) string {
	var causes []error
	switch err := err.(type) { //nolint:errorlint // this walks the tree one level at a time
	case *wordedError:
		args := slices.Clone(err.args)
		for i, arg := range args {
			switch arg := arg.(type) {
			case Wording:
				args[i] = arg.Command
			case error:
				args[i] = errors.New(ForCommand(arg))
			}
		}
		return fmt.Errorf(err.format, args...).Error()
	case interface{ Unwrap() error }:
		causes = []error{err.Unwrap()}
	case interface{ Unwrap() []error }:
		causes = err.Unwrap()
	}

	// A wrapper keeps only its finished text, in which the text of each cause stands whole.
	text := err.Error()
	for _, cause := range causes {
		if cause != nil {
			text = strings.Replace(text, cause.Error(), ForCommand(cause), 1)
		}
	}
	return text
}
