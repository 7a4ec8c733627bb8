// Holder joins a group in PostgreSQL, locks "account", prints a line, and holds the lock until its input ends.
// The tests build it from the released commit. Its arguments are the database's URL and the group's name.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"log"
	"os"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store/postgres"
	"github.com/godmutex/go-dmutex/transport"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	records := must(postgres.New(ctx, must(sql.Open("pgx", os.Args[1])), postgres.Config{}))
	tcp := must(transport.ListenTCP("127.0.0.1:0", transport.TCPConfig{}))
	node := must(dmutex.Join(ctx, dmutex.Config{Group: os.Args[2], Transport: tcp, Store: records}))
	defer node.Close()
	hold := must(node.Acquire(ctx, "account"))
	fmt.Println("holding")
	must(io.Copy(io.Discard, os.Stdin))
	if err := hold.Release(); err != nil {
		log.Fatal(err)
	}
}
