package setting

import (
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEachReaderGetsItsOwnWordingThroughAnyWrapping(t *testing.T) {
	err := fmt.Errorf("join group %q: %w", "Config.Lease", Join(
		nil,
		Errorf("%s is %q", Group, "Config.Voters"),
		nil,
		Errorf("%s: %w", Advertise, Errorf("%w: use %s", io.EOF, Wording{"5 * time.Second", "5s"})),
	))
	assert.EqualError(t, err,
		`join group "Config.Lease": Config.Group is "Config.Voters"; TCPConfig.Advertise: EOF: use 5 * time.Second`)
	assert.Equal(t, `join group "Config.Lease": --group is "Config.Voters"; --advertise: EOF: use 5s`, ForCommand(err))
	assert.ErrorIs(t, err, io.EOF)
}

func TestJoinOfNothingIsNil(t *testing.T) {
	assert.NoError(t, Join())
	assert.NoError(t, Join(nil, nil))
}
