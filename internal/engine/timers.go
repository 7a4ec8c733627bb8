package engine

import (
	"container/heap"
	"time"
)

type timer struct {
	due      time.Duration
	position int // in the heap, from one; zero if stopped
}

// timers is a heap of the requests whose timer runs, earliest first.
type timers []*Request

// after returns start plus d, or never if that is past the end of time.
func after(start, d time.Duration) time.Duration { return start + min(d, never-max(start, 0)) }

func (t *timers) set(r *Request, due time.Duration) {
	r.options.timer.due = due
	heap.Push(t, r)
}

func (t *timers) stop(r *Request) {
	if position := r.options.timer.position; position > 0 {
		heap.Remove(t, position-1)
	}
}

func (t *timers) pop() *Request { return heap.Pop(t).(*Request) }

func (t *timers) deadline() time.Duration {
	if len(*t) == 0 {
		return never
	}
	return (*t)[0].options.timer.due
}

func (t *timers) Len() int           { return len(*t) }
func (t *timers) Less(i, j int) bool { return (*t)[i].options.timer.due < (*t)[j].options.timer.due }

func (t *timers) Swap(i, j int) {
	h := *t
	h[i], h[j] = h[j], h[i]
	h[i].options.timer.position, h[j].options.timer.position = i+1, j+1
}

func (t *timers) Push(x any) {
	r := x.(*Request)
	*t = append(*t, r)
	r.options.timer.position = len(*t)
}

func (t *timers) Pop() any {
	last := len(*t) - 1
	r := (*t)[last]
	(*t)[last] = nil
	*t = trimmed((*t)[:last])
	r.options.timer.position = 0
	return r
}
