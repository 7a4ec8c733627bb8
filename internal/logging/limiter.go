package logging

import (
	"hash/fnv"
	"io"
	"time"
)

const (
	quietPeriod = 10 * time.Second
	maxKeys     = 32
)

// A Limiter bounds how often failures are logged: each key once in ten seconds, and 32 keys in any ten seconds. The
// zero value is ready. It reads no clock, and is not safe for concurrent use.
type Limiter struct {
	recent []allowance // oldest first; at most maxKeys
}

type allowance struct {
	keyHash uint64 // so that a long key costs no memory
	at      time.Duration
}

// Allow reports whether to log the failure named by key. now is the time since any fixed moment.
func (l *Limiter) Allow(now time.Duration, key string) bool {
	for len(l.recent) > 0 && now-l.recent[0].at >= quietPeriod {
		l.recent = l.recent[1:]
	}
	if len(l.recent) == maxKeys {
		return false
	}
	hash := fnv.New64a()
	_, _ = io.WriteString(hash, key) // a hash takes every write
	keyHash := hash.Sum64()
	for _, a := range l.recent {
		if a.keyHash == keyHash {
			return false
		}
	}
	l.recent = append(l.recent, allowance{keyHash, now})
	return true
}
