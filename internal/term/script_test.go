package term_test

import (
	"testing"

	"github.com/godmutex/go-dmutex/internal/testing/lockscript"
)

func TestScripts(t *testing.T) { lockscript.Run(t) }
