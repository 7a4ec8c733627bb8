package member

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/membership"
)

func TestOnlyARepeatedRollCallPacketRefusesAMember(t *testing.T) {
	const lease = "\xce\x3b\x9a\xca\x00"
	for name, c := range map[string]struct{ from, body, want string }{
		"a stranger's answer":       {"x", "\xc3\xa1B\xc3\xa5other" + lease + "\xa1x", membership.ErrMismatch.Error()},
		"the member's own question": {"a", "\xc2\xa1B\xc2\xa1g" + lease + "\xa4a, b", "reaches this member"},
	} {
		for _, repeated := range []bool{false, true} {
			m, _ := newRecorded()
			for round := range 10 {
				m.Tick(Time{Mono: time.Duration(round) * 100 * time.Millisecond})
				for range 5 {
					if round == 0 || repeated {
						require.NoError(t, m.receiveRollCall(c.from, []byte(c.body)))
					}
				}
			}
			if repeated {
				require.ErrorContains(t, m.Refusal(), c.want, name)
			} else {
				require.NoError(t, m.Refusal(), name)
			}
		}
	}
}
