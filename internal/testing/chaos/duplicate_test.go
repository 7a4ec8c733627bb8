//go:build unix

package chaos

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/transport"
)

// Released members give an address to whichever process connected last, so here only the newcomer's own check helps.
func TestASecondProcessAtAReleasedMembersAddressCostsItNoHold(t *testing.T) {
	t.Parallel()
	released := Released(t)
	g := Start(t, Config{
		Members: 3, Voters: 3, Network: Proxy(t, 3),
		Lease: 3 * time.Second, // no hold may be lost, even on a busy machine
		Build: func(int) Build { return released },
	})
	kept := g.Keep(1, "kept")

	tcp, err := transport.ListenTCP(anyLoopbackPort, transport.TCPConfig{Advertise: g.addrs[1]})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), g.Lease*3/2)
	defer cancel()
	_, err = dmutex.Join(ctx, dmutex.Config{
		Group: g.Name, Transport: tcp, Voters: g.addrs, Lease: g.Lease, Logger: zap.NewNop(),
	})
	require.ErrorContains(t, err, "another running process already has the address")
	require.False(t, g.Recheck(kept).Released)
}
