package dmutex_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
)

func TestRecipesQuoteCompiledCode(t *testing.T) {
	unindented := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return "\n" + regexp.MustCompile(`(?m)^\t+|\r`).ReplaceAllString(string(text), "")
	}
	sources, err := filepath.Glob("example*_test.go")
	require.NoError(t, err)
	var compiled strings.Builder
	for _, source := range append(sources, "dmutextest/example_test.go") {
		compiled.WriteString(unindented(source))
	}

	snippets := regexp.MustCompile("(?s)```go(\n.*?\n)```").FindAllStringSubmatch(unindented("../docs/recipes.md"), -1)
	require.NotEmpty(t, snippets)
	for _, snippet := range snippets {
		if !strings.Contains(compiled.String(), snippet[1]) {
			t.Errorf("docs/recipes.md has code that is in no example:%s", snippet[1])
		}
	}
}

func appendToFencedFile(dir string, token dmutex.Token, text string, meanwhile func()) error {
	return updateFencedFile(dir, token, func(old []byte) []byte {
		meanwhile()
		return append(old, text...)
	})
}

func requireFencedFile(t *testing.T, dir, want string) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, "data"))
	require.NoError(t, err)
	require.Equal(t, want, string(data))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1, "a claim was left behind")
}

func TestFencedFileRefusesAWriteBetweenTheSuccessorsReadAndWrite(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the recipe needs to remove a file that is open")
	}
	dir := t.TempDir()
	hasRead, mayWrite, outcome := make(chan struct{}), make(chan struct{}), make(chan error)
	go func() {
		outcome <- appendToFencedFile(dir, 9, "late", func() {
			close(hasRead)
			<-mayWrite
		})
	}()
	<-hasRead
	require.NoError(t, appendToFencedFile(dir, 10, "successor", func() {
		close(mayWrite)
		require.ErrorIs(t, <-outcome, errStaleFile)
		require.ErrorIs(t, appendToFencedFile(dir, 9, "later still", func() {}), errStaleFile)
	}))
	requireFencedFile(t, dir, "10\nsuccessor")
}

// With no lock at all, every holder is a late one.
func TestFencedFileKeepsExactlyTheUpdatesThatItAccepted(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the recipe needs to remove a file that is open")
	}
	const writers, rounds = 4, 50
	dir := t.TempDir()
	var lastToken atomic.Int64
	var outcomes [writers*rounds + 1]error // by token
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			for range rounds {
				token := dmutex.Token(lastToken.Add(1))
				outcomes[token] = appendToFencedFile(dir, token, fmt.Sprint(token, " "), runtime.Gosched)
			}
		})
	}
	all.Wait()

	want := fmt.Sprintln(writers * rounds) // nothing can refuse the greatest token
	for token := 1; token < len(outcomes); token++ {
		if !errors.Is(outcomes[token], errStaleFile) {
			require.NoError(t, outcomes[token])
			want += fmt.Sprint(token, " ")
		}
	}
	requireFencedFile(t, dir, want)
}
