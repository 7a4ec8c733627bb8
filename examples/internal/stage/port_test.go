package stage

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReservedPortGoesOnlyToWhoeverNamesIt(t *testing.T) {
	var s Stage
	defer s.clear()
	reserved := map[string]bool{}
	for range 50 {
		addr := s.ReserveAddr()
		reserved[addr] = true
		for range 2 { // as an actor does that is started again
			listener, err := net.Listen("tcp", addr)
			require.NoError(t, err)
			require.NoError(t, listener.Close())
		}
	}

	// Of some 15,000 ports, this many draws would hit about ten of the fifty if they were free.
	for range 3000 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		require.NoError(t, listener.Close())
		require.False(t, reserved[listener.Addr().String()], "%v was handed out", listener.Addr())
	}
}
