package transport

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func listenOn(t testing.TB, network *Network, addr string) Transport {
	t.Helper()
	tr, err := network.Listen(addr)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, tr.Close()) })
	return tr
}

func TestAnAddressIsTakenUntilClose(t *testing.T) {
	network := NewNetwork()
	first := listenOn(t, network, "a")
	_, err := network.Listen(" A ")
	require.ErrorContains(t, err, "already in use")

	require.NoError(t, first.Close())
	second := listenOn(t, network, "a")
	box := receiveAll(second)
	require.NoError(t, first.Close(), "must not free the successor's address")
	first.Send("a", []byte("from the closed one"))
	second.Send("a", []byte("from its successor"))
	require.Equal(t, "from its successor", box.next(t).msg)
}

func TestACutDropsOneDirectionWhoeverListensUntilHeal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := NewNetwork()
		network.Cut(" A", "B ")
		a, b := listenOn(t, network, "a"), listenOn(t, network, "b")
		boxA, boxB := receiveAll(a), receiveAll(b)
		a.Send("b", nil)
		b.Send("a", nil)
		synctest.Wait()
		require.Len(t, boxA, 1)
		require.Empty(t, boxB)

		network.Heal()
		a.Send("b", nil)
		synctest.Wait()
		require.Len(t, boxB, 1)
	})
}

func TestAFullInboxDropsAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := listenOn(t, NewNetwork(), "a")
		for range maxInboxMessages + 100 {
			a.Send("a", []byte("x"))
		}
		received := 0
		a.Receive(func(string, []byte) { received++ })
		synctest.Wait()
		require.Equal(t, maxInboxMessages, received)
		require.Zero(t, a.(*endpoint).inboxBytes.Load())
	})
}
