package member

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/wire"
)

func TestTheRollIsCalledOftenOnlyWhereAnAnswerMayChangeSomething(t *testing.T) {
	const settings = "\xa1g\xce\x3b\x9a\xca\x00\xa4a, b"
	for name, c := range map[string]struct {
		answer string
		want   int
	}{
		"a silent voter":                       {"", 3},
		"a voter of a working group":           {"\xc3\xa1B\xc3" + settings, 4},
		"a voter that is not yet in any group": {"\xc3\xa1B\xc2" + settings, 10},
	} {
		m, sent := newRecorded()
		questions := 0
		for now := time.Duration(0); now < time.Second; now += 10 * time.Millisecond {
			clear(sent)
			if m.Tick(Time{Mono: now}); sent[wire.RollCall] == "" {
				continue
			}
			if questions++; c.answer != "" {
				require.NoError(t, m.receiveRollCall("b", []byte(c.answer)))
			}
		}
		require.Equal(t, c.want, questions, name)
	}
}

func TestAVoterThatAgreesIsAskedInEveryRoundWhileAnotherIsSilentOrDiffers(t *testing.T) {
	const leaseAndVoters = "\xce\x3b\x9a\xca\x00\xa7a, b, c"
	m, _ := newRecorded("c")
	for round := range 8 {
		host := recorder{bodies: map[wire.Channel]string{}, asked: map[string]bool{}}
		m.host = host
		m.Tick(Time{Mono: time.Duration(round) * 100 * time.Millisecond})
		require.True(t, host.asked["B"], "round %d", round)
		require.NoError(t, m.receiveRollCall("b", []byte("\xc3\xa1B\xc3\xa1g"+leaseAndVoters)))
		if round >= 2 {
			require.NoError(t, m.receiveRollCall("c", []byte("\xc3\xa1c\xc3\xa5other"+leaseAndVoters)))
		}
	}
	require.NoError(t, m.Refusal())
}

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
