//go:build unix

package chaos

import (
	"encoding/json"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
)

// callPatience bounds a call, which may well handle millions of names on a busy machine.
const callPatience = 10 * time.Minute

// A Call is a function that a test has a member run on its node, for work that a [Task] cannot describe. The locks that
// it takes are not in the group's history. Only a member of the [Current] build can run it.
type Call[Arg, Result any] struct{ index int }

// callees are the functions behind the Calls. A member is a copy of the test binary, so it has them in the same order.
var callees []func(node *dmutex.Node, arg []byte) (result []byte, err error)

// NewCall must be used to initialize a package-level variable. Arguments and results travel as JSON.
func NewCall[Arg, Result any](run func(*dmutex.Node, Arg) (Result, error)) Call[Arg, Result] {
	callees = append(callees, func(node *dmutex.Node, encoded []byte) ([]byte, error) {
		var arg Arg
		if err := json.Unmarshal(encoded, &arg); err != nil {
			return nil, err
		}
		result, err := run(node, arg)
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	})
	return Call[Arg, Result]{len(callees) - 1}
}

// On runs the function in a member, once that has joined, and returns its result. An error fails the test.
func (c Call[Arg, Result]) On(g *Group, member int, arg Arg) Result {
	g.t.Helper()
	return c.Begin(g, member, arg)()
}

// OnEach is On for several members at once.
func (c Call[Arg, Result]) OnEach(g *Group, members []int, arg Arg) []Result {
	g.t.Helper()
	waits, results := make([]func() Result, len(members)), make([]Result, len(members))
	for i, member := range members {
		waits[i] = c.Begin(g, member, arg)
	}
	for i, wait := range waits {
		results[i] = wait()
	}
	return results
}

// Begin is On in two halves: it starts the function, and returns the means to wait for its result.
func (c Call[Arg, Result]) Begin(g *Group, member int, arg Arg) (wait func() Result) {
	g.t.Helper()
	encoded, err := json.Marshal(arg)
	require.NoError(g.t, err)
	p, replies := g.processes[member], make(chan *callReply, 1)
	g.mu.Lock()
	id := len(p.replies)
	p.replies = append(p.replies, replies)
	g.mu.Unlock()
	p.commands.send(command{Call: &callRequest{ID: id, Callee: c.index, Arg: encoded}})

	return func() (result Result) {
		g.t.Helper()
		select {
		case reply := <-replies:
			require.Empty(g.t, reply.Err, "in member %d", member)
			require.NoError(g.t, json.Unmarshal(reply.Result, &result))
		case <-p.exited:
			g.t.Fatalf("member %d exited during a call", member)
		case <-time.After(callPatience):
			g.t.Fatalf("member %d did not finish a call in %v", member, callPatience)
		}
		return result
	}
}

type callRequest struct {
	ID     int // unique within the process
	Callee int
	Arg    []byte
}

type callReply struct {
	ID     int
	Result []byte
	Err    string
}

func (m *member) serve(request callRequest) {
	result, err := callees[request.Callee](m.node, request.Arg)
	reply := &callReply{ID: request.ID, Result: result}
	if err != nil {
		reply.Err = err.Error()
	}
	m.reports.send(report{Kind: replied, Reply: reply})
}
