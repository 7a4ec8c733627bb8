package member

import (
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/setting"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// An identity is what two processes must agree on before they may talk at all. The other shared settings are in the
// view, so that a witness need not know them.
type identity struct {
	group       string
	lease       time.Duration
	voters      string
	fingerprint uint64 // of the three, on every packet
}

func newIdentity(group string, lease time.Duration, voters []string) identity {
	id := identity{group: group, lease: lease, voters: strings.ToLower(strings.Join(voters, ", "))}
	w, hash := wire.NewWriter(), fnv.New64a()
	id.encode(w)
	_, _ = hash.Write(w.Record())
	id.fingerprint = hash.Sum64()
	return id
}

func (id identity) encode(w *wire.Writer) {
	w.String(id.group)
	w.Duration(id.lease)
	w.String(id.voters)
}

func decodeIdentity(r *wire.Reader) identity {
	return identity{group: r.String(), lease: r.Duration(), voters: r.String()}
}

// mismatch returns an error that names each setting in which the process at addr differs, or nil.
func (id identity) mismatch(addr string, other identity) error {
	differences := setting.Join(
		membership.Difference(setting.Group, id.group, other.group),
		membership.Difference(setting.Lease, id.lease.String(), other.lease.String()),
		membership.Difference(setting.Voters, id.voters, other.voters),
	)
	if differences == nil {
		return nil
	}
	return fmt.Errorf("%w, as %q has them: %w", membership.ErrMismatch, addr, differences)
}
