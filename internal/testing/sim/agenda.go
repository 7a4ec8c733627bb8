package sim

import "time"

// An event is something that happens at one instant.
type event interface{ happen() }

type eventFunc func()

func (f eventFunc) happen() { f() }

type scheduledEvent struct {
	at     time.Duration
	number uint64 // orders the events of one instant as they were added
	event  event
}

func (a scheduledEvent) before(b scheduledEvent) bool {
	return a.at < b.at || a.at == b.at && a.number < b.number
}

// An agenda is a heap of events, earliest first. It does not use container/heap, which would allocate for each event in
// the simulator's inner loop.
type agenda struct {
	heap  []scheduledEvent
	count uint64
}

func (g *agenda) add(at time.Duration, e event) {
	g.count++
	a, i := scheduledEvent{at, g.count, e}, len(g.heap)
	g.heap = append(g.heap, a)
	for ; i > 0 && a.before(g.heap[(i-1)/2]); i = (i - 1) / 2 {
		g.heap[i] = g.heap[(i-1)/2]
	}
	g.heap[i] = a
}

// take removes the earliest event, if it is due by limit.
func (g *agenda) take(limit time.Duration) (first scheduledEvent, ok bool) {
	if len(g.heap) == 0 || g.heap[0].at > limit {
		return first, false
	}
	size := len(g.heap) - 1
	first, last := g.heap[0], g.heap[size]
	i := 0
	for child := 1; child < size; i, child = child, 2*child+1 {
		if child+1 < size && g.heap[child+1].before(g.heap[child]) {
			child++
		}
		if !g.heap[child].before(last) {
			break
		}
		g.heap[i] = g.heap[child]
	}
	g.heap[i] = last
	g.heap[size] = scheduledEvent{}
	g.heap = g.heap[:size]
	return first, true
}
