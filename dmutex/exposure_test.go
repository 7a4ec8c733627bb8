package dmutex_test

import (
	"context"
	"io"
	"net"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/transport"
)

// The exposed member is the only voter, so its peers' joins and renewals all go through the port under the flood.
func TestJunkAndSilentConnectionsCostNoHoldAndKeepNoMemberOut(t *testing.T) {
	const (
		shortLease = 2 * time.Second
		patience   = 30 * time.Second
		memoryCap  = int64(32 << 20)
		preamble   = "\xa6dmutex\x01"

		handshakeLimit = 10 * time.Second // after which the member drops a connection that has sent only the preamble
	)
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	core, logs := observer.New(zap.WarnLevel)
	var voters []string
	join := func() *dmutex.Node {
		cfg := transport.TCPConfig{Secret: []byte("the secret of this test"), Logger: zap.New(core)}
		tcp, err := transport.ListenTCP("127.0.0.1:0", cfg)
		require.NoError(t, err)
		if voters == nil {
			voters = []string{tcp.Addr()}
		}
		node, err := dmutex.Join(ctx, dmutex.Config{
			Group: "test", Transport: tcp, Voters: voters, Lease: shortLease, Logger: cfg.Logger,
		})
		require.NoError(t, err)
		t.Cleanup(func() { _ = node.Close() })
		return node
	}
	exposed, resident := join(), join()
	holds := []*dmutex.Hold{acquire(t, exposed, "here"), acquire(t, resident, "there")}
	dial := func(opening string) net.Conn {
		conn, err := net.Dial("tcp", exposed.Addr())
		require.NoError(t, err)
		require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
		_, err = io.WriteString(conn, opening)
		require.NoError(t, err)
		return conn
	}

	// Each wave brings a newcomer. The waves outlast a lease, so the holds need renewals that were made among them.
	atRest, _ := memoryUse()
	began := time.Now()
	for wave := 0; wave < 2 || time.Since(began) < shortLease; wave++ {
		_, beforeJunk := memoryUse()
		for _, junk := range []string{
			"GET / HTTP/1.1\r\n\r\n",
			"\xc6\xff\xff\xff\xff\xff\xff\xff",                // a frame of 4 GiB
			preamble + "\xc6\xff\xff\xff\xff",                 // the same in place of TLS
			preamble + "\x16\x03\x01\xff\xff",                 // a giant TLS record
			preamble + "\x16\x03\x01\x00\x04\x01\xff\xff\xff", // a giant TLS handshake message
		} {
			conn := dial(junk)
			_, err := io.Copy(io.Discard, conn)
			require.NotErrorIs(t, err, os.ErrDeadlineExceeded, "the member does not hang up on %q", junk)
			require.NoError(t, conn.Close())
		}
		_, afterJunk := memoryUse()
		require.Less(t, afterJunk-beforeJunk, memoryCap, "a claimed length was believed")

		silent, flooded := make([]net.Conn, 1000), time.Now()
		for i := range silent {
			silent[i] = dial([]string{"", preamble}[wave%2]) // silent from the start, or after a word
			t.Cleanup(func() { _ = silent[i].Close() })
		}

		newcomer := join()
		require.Less(t, time.Since(flooded), handshakeLimit, "the newcomer had to wait for the flood to time out")
		live, _ := memoryUse()
		require.Less(t, live-atRest, memoryCap)
		for _, name := range []string{"here", "there"} {
			_, err := newcomer.Acquire(ctx, name, dmutex.MaxWait(0))
			require.ErrorIs(t, err, dmutex.ErrBusy)
		}
		require.NoError(t, acquire(t, newcomer, "free").Release())
		time.Sleep(shortLease / 2)
		require.NoError(t, newcomer.Close())
		for _, conn := range silent {
			require.NoError(t, conn.Close())
		}
	}

	for _, hold := range holds {
		require.NoError(t, hold.Release())
	}
	require.Zero(t, exposed.Stats().Lapses+resident.Stats().Lapses)
	require.NotZero(t, logs.Len(), "the flood goes unreported")
	require.Less(t, logs.Len(), 50, "the log has no bound")
}

// memoryUse counts stacks as live too, as each connection has a goroutine.
func memoryUse() (live, everAllocated int64) {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse), int64(stats.TotalAlloc)
}
