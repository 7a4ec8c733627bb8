//go:build unix

package chaos

import (
	"encoding/gob"
	"io"
	"sync"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/election"
)

// memberVariable, in the environment, makes a test binary a member. The harness then talks to it over its standard
// input and output, which no fault of the network touches: first a spec and then commands go in, and reports come out.
const memberVariable = "DMUTEX_CHAOS_MEMBER"

type spec struct {
	Group, Name string
	Endpoint    endpoint
	Voters      []string
	Store       string
	Via         string // set for a client
	Algorithm   dmutex.Algorithm
	Election    election.Algorithm
	Priority    int
	Lease       time.Duration
	NoCache     bool
	LogPath     string
	Override    []byte // fields of dmutex.Config, as JSON
	Revocations bool
	Quiet       bool
}

// A command has one of its fields set.
type command struct {
	Task    *Task
	Load    time.Duration // the mean pause between tasks
	Answer  *answer
	Call    *callRequest
	Measure bool
	Close   bool
}

// An answer is the register's, to a read or a write.
type answer struct {
	Hold     int64
	Accepted bool
	Value    int64
}

type reportKind int

const (
	listening reportKind = iota // Addr
	joined                      // At
	measured                    // Usage
	granted                     // Hold, Grant
	checked                     // Hold, At
	reading                     // Hold
	writing                     // Hold, Value
	released                    // Hold, Lost, At
	replied                     // Reply
)

type report struct {
	Kind  reportKind
	Hold  int64 // unique within the process
	Addr  string
	At    Time
	Usage *Usage
	Grant *Grant
	Value int64
	Lost  bool
	Reply *callReply
}

// Usage is what a member has used, measured after a garbage collection.
type Usage struct {
	Heap       uint64
	Goroutines int
	Stacks     string // of those goroutines, so that a leak can be found from the failure alone
	Stats      dmutex.Stats
}

// A sender is one end of a pipe. It is safe for concurrent use.
type sender struct {
	mu      sync.Mutex
	encoder *gob.Encoder
}

func newSender(w io.Writer) *sender { return &sender{encoder: gob.NewEncoder(w)} }

func (s *sender) send(message any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.encoder.Encode(message) // the other end has gone, which whoever reads from it finds out
}
