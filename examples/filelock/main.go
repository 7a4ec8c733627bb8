// Filelock has three processes append records of several lines to one file, a line at a time. None is torn.
//
//	go run ./examples/filelock
//	go run ./examples/filelock -algorithm token-ring
//
// Read append.go first, which uses the lock. The rest stages the scene.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/godmutex/go-dmutex/examples/internal/stage"
)

const (
	recordsEach    = 10
	linesPerRecord = 4
)

var writers = []stage.Role{{Name: "writer-1"}, {Name: "writer-2"}, {Name: "writer-3"}}

func main() { stage.Main(direct, act) }

// act is one writer. Its brief is the file's path.
func act(ctx context.Context, actor *stage.Actor) error {
	mu := actor.Node.Mutex("journal")
	actor.Say("starts to append")
	for number := 1; number <= recordsEach; number++ {
		if err := appendRecord(ctx, mu, actor.Brief, record(actor.Name, number)); err != nil {
			return err
		}
	}
	actor.Say("has appended %d records", recordsEach)
	actor.Wait("is done")
	return nil
}

func record(writer string, number int) (lines []string) {
	for line := 1; line < linesPerRecord; line++ {
		lines = append(lines, fmt.Sprintf("%s record %d line %d\n", writer, number, line))
	}
	return append(lines, recordEnd)
}

func direct(s *stage.Stage) error {
	path := filepath.Join(s.TempDir(), "journal.txt")
	cast := s.Start(writers...)
	for _, writer := range cast {
		writer.Cue(path)
	}
	for _, writer := range cast {
		s.Await(writer, "is done")
	}
	messages := s.Finish()

	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := verify(string(content)); err != nil {
		return err
	}
	fmt.Println("The file begins:")
	for _, line := range strings.Split(string(content), "\n")[:3*linesPerRecord] {
		fmt.Println("   ", line)
	}
	fmt.Printf("\nLock messages: %d\nAll %d records are whole.\n", messages, len(writers)*recordsEach)
	return nil
}

// verify checks that the file consists of every writer's records, whole, in order and once each.
func verify(content string) error {
	found := map[string]int{}
	for content != "" {
		writer, _, _ := strings.Cut(content, " ")
		found[writer]++
		rest, whole := strings.CutPrefix(content, strings.Join(record(writer, found[writer]), ""))
		if !whole {
			return fmt.Errorf("a record is torn, repeated or out of order at %.100q", content)
		}
		content = rest
	}
	for _, writer := range writers {
		if found[writer.Name] != recordsEach {
			return fmt.Errorf("the file has %d records of %s, and should have %d", found[writer.Name], writer.Name, recordsEach)
		}
	}
	return nil
}
