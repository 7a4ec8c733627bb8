package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestALaterGrantServesARequestThatWasLost(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	var l requestLog
	l.grant(l.ask(at(0)), at(9)) // slow, but over before the window
	lost := l.ask(at(11))
	l.grant(l.ask(at(13)), at(14))
	l.grant(lost, at(19))
	assert.Equal(t, 3*time.Second, l.longestWait(Window{at(10), at(20)}))
	assert.Equal(t, at(13), l.lastServed())
}
