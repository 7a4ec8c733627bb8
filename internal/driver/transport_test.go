package driver

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/wire"
)

func TestClientsCallsWaitApartFromMembersPackets(t *testing.T) {
	var server, client Driver
	client.config.Member.Via = []string{"a"}
	packetOf := func(channel wire.Channel) []byte { return []byte{wire.Version, byte(channel)} }

	require.Equal(t, forClient, server.priorityOf(packetOf(wire.Relay)))
	require.Equal(t, urgent, server.priorityOf(packetOf(wire.Raft)))
	require.Equal(t, forLockPacket, server.priorityOf(packetOf(wire.Locks)))
	require.Equal(t, urgent, client.priorityOf(packetOf(wire.Relay)), "a client's lease depends on the results")
}
