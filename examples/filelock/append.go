package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
)

// recordEnd is the last line of every record.
const recordEnd = "end\n"

// appendRecord appends lines to a file, with nobody else's between them. If it loses the lock midway, it starts over.
func appendRecord(ctx context.Context, mu *dmutex.Mutex, path string, lines []string) error {
	for {
		if err := mu.LockContext(ctx); err != nil {
			return err
		}
		err := writeRecord(mu.Hold(), path, lines)
		mu.Unlock()
		if !errors.Is(err, dmutex.ErrLost) {
			return err
		}
	}
}

// writeRecord checks the hold before each change. That leaves one gap: a process that is paused for a lease just after
// a check still makes that change. To close it the file must check tokens, as docs/recipes.md shows.
func writeRecord(hold *dmutex.Hold, path string, lines []string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := dropUnfinished(hold, path); err != nil {
		return err
	}
	for _, line := range lines {
		time.Sleep(time.Millisecond) // time enough for the others to cut in, but for the lock
		if err := hold.Err(); err != nil {
			return err
		}
		if _, err := file.WriteString(line); err != nil {
			return err
		}
	}
	return file.Close()
}

// dropUnfinished cuts off the part of a record that an earlier holder left when it crashed or lost the lock.
func dropUnfinished(hold *dmutex.Hold, path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	whole := 0
	if last := bytes.LastIndex(content, []byte("\n"+recordEnd)); last >= 0 {
		whole = last + len("\n"+recordEnd)
	}
	if err := hold.Err(); err != nil || whole == len(content) {
		return err
	}
	return os.Truncate(path, int64(whole))
}
