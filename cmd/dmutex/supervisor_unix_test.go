//go:build unix

package main

import (
	"bytes"
	"encoding/gob"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRunHearsOfCtrlCBeforeTheEndThatItCaused(t *testing.T) {
	var connection bytes.Buffer
	signals := make(chan os.Signal, 2)
	signals <- syscall.SIGCHLD
	signals <- syscall.SIGINT
	s := supervisor{toRun: gob.NewEncoder(&connection), signals: signals}
	s.reportAfterSignals(report{Event: commandEnded})

	reports := gob.NewDecoder(&connection)
	for _, want := range []report{{Event: groupInterrupted, Signal: syscall.SIGINT}, {Event: commandEnded}} {
		var got report
		require.NoError(t, reports.Decode(&got))
		require.Equal(t, want, got)
	}
}
