// Released is a member on PostgreSQL, which a test builds with the library of the last release. Its arguments are the
// database's URL and the group. It prints its address once it has joined, and runs until its standard input ends.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"log"
	"os"

	_ "github.com/jackc/pgx/v5/stdlib"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store/postgres"
	"github.com/godmutex/go-dmutex/transport"
)

func main() {
	ctx := context.Background()
	store := must(postgres.New(ctx, must(sql.Open("pgx", os.Args[1])), postgres.Config{}))
	tcp := must(transport.ListenTCP("127.0.0.1:0", transport.TCPConfig{}))
	node := must(dmutex.Join(ctx, dmutex.Config{Group: os.Args[2], Transport: tcp, Store: store, Logger: zap.NewNop()}))
	fmt.Println(node.Addr())
	must(io.Copy(io.Discard, os.Stdin))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
