//go:build unix

package chaos

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSlowProxyDelaysThrottlesAndCounts(t *testing.T) {
	t.Parallel()
	const size = 50_000 // a tenth of a second at this speed
	network := SlowProxy(t, 1, Speed{BitsPerSecond: 4_000_000, Delay: 50 * time.Millisecond})
	listener, err := net.Listen("tcp", anyLoopbackPort)
	require.NoError(t, err)
	defer listener.Close()
	network.route(0, listener.Addr().String())

	began := Now()
	sender, err := net.Dial("tcp", network.endpoint(0).Advertise)
	require.NoError(t, err)
	_, err = sender.Write(make([]byte, size))
	require.NoError(t, err)
	require.NoError(t, sender.Close())
	receiver, err := listener.Accept()
	require.NoError(t, err)
	defer receiver.Close()
	received, err := io.ReadAll(receiver)
	require.NoError(t, err)

	assert.Len(t, received, size)
	assert.GreaterOrEqual(t, Now()-began, 150*time.Millisecond)
	assert.EqualValues(t, size, network.(*proxy).carried.Load())
}
