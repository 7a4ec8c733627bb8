package dmutex_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/godmutex/go-dmutex/dmutex"
)

// A file refuses a holder whose successor has been there.
func ExampleToken_file() {
	nodes, err := dmutex.Local(1, dmutex.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer nodes[0].Close()
	dir, err := os.MkdirTemp("", "fenced")
	if err != nil {
		log.Print(err)
		return
	}
	defer os.RemoveAll(dir)

	var tokens []dmutex.Token
	addStar := func(old []byte) []byte { return append(old, '*') }
	for range 2 {
		fmt.Println(nodes[0].Do(context.Background(), "stars", func(_ context.Context, token dmutex.Token) error {
			tokens = append(tokens, token)
			return updateFencedFile(dir, token, addStar)
		}))
	}
	fmt.Println(updateFencedFile(dir, tokens[0], addStar)) // the first holder, back from a long pause
	// Output:
	// <nil>
	// <nil>
	// the file has seen a greater token
}

var errStaleFile = errors.New("the file has seen a greater token")

// updateFencedFile changes dir/data, whose first line is the token of its last writer.
func updateFencedFile(dir string, token dmutex.Token, change func(old []byte) []byte) error {
	// 1. Stake a claim: the very file that step 4 will rename.
	claim, err := os.OpenFile(filepath.Join(dir, fmt.Sprint("claim-", token)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	defer os.Remove(claim.Name())
	defer claim.Close()

	// 2. Yield to later claims, and remove earlier ones, which can then never be renamed.
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		digits, isClaim := strings.CutPrefix(entry.Name(), "claim-")
		switch rival, _ := strconv.ParseInt(digits, 10, 64); {
		case isClaim && dmutex.Token(rival) > token:
			return errStaleFile
		case isClaim && dmutex.Token(rival) < token:
			if err := os.Remove(filepath.Join(dir, entry.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}

	// 3. Only now read, and yield to a later holder that has already finished.
	data, err := os.ReadFile(filepath.Join(dir, "data"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	header, old, _ := bytes.Cut(data, []byte("\n"))
	if last, _ := strconv.ParseInt(string(header), 10, 64); dmutex.Token(last) > token {
		return errStaleFile
	}

	// 4. Write through the open claim, and rename it. That fails if a successor has been at step 2.
	_, err = fmt.Fprintf(claim, "%d\n%s", token, change(old))
	if err := errors.Join(err, claim.Sync(), claim.Close()); err != nil {
		return err
	}
	err = os.Rename(claim.Name(), filepath.Join(dir, "data"))
	if errors.Is(err, fs.ErrNotExist) {
		return errStaleFile
	}
	return err
}
