package transport

import (
	"bytes"
	"time"
)

// queuedOverhead is what a waiting message costs beyond its bytes, so that empty ones are bounded too.
const queuedOverhead = 64

// A messageQueue holds messages until there is a connection for them. It is bounded by maxQueued.
type messageQueue struct {
	msgs   [][]byte
	sentAt []time.Time // of each of msgs
	size   int
}

func (q *messageQueue) add(msg []byte) error {
	if q.size+len(msg)+queuedOverhead > maxQueued {
		return errQueueFull
	}
	q.msgs, q.sentAt = append(q.msgs, bytes.Clone(msg)), append(q.sentAt, time.Now())
	q.size += len(msg) + queuedOverhead
	return nil
}

func (q *messageQueue) dropOlderThan(limit time.Time) {
	for len(q.msgs) > 0 && q.sentAt[0].Before(limit) {
		q.size -= len(q.msgs[0]) + queuedOverhead
		q.msgs[0] = nil
		q.msgs, q.sentAt = q.msgs[1:], q.sentAt[1:]
	}
}

// dropRepeats keeps only the first of equal messages. A client repeats its greeting for as long as a dial takes, and a
// member that is slow because a crowd dials it would have to answer every copy.
func (q *messageQueue) dropRepeats() {
	all, seen := *q, make(map[string]bool, len(q.msgs))
	*q = messageQueue{}
	for i, msg := range all.msgs {
		if !seen[string(msg)] {
			seen[string(msg)] = true
			q.msgs, q.sentAt = append(q.msgs, msg), append(q.sentAt, all.sentAt[i])
			q.size += len(msg) + queuedOverhead
		}
	}
}

func (q *messageQueue) takeAll() [][]byte {
	msgs := q.msgs
	*q = messageQueue{}
	return msgs
}
