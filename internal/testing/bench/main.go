package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

func main() {
	log.SetFlags(log.Ltime)
	run := benchmark
	if isClient() {
		run = serveClient
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func benchmark() error {
	o, err := parseOptions(flag.CommandLine, os.Args[1:])
	if err != nil {
		return err
	}
	for _, dir := range []string{o.outDir, o.profileDir} {
		if dir != "" {
			if err := os.MkdirAll(dir, 0o755); err != nil {
				return err
			}
		}
	}
	// The servers' data and the boards are temporary files, and belong in memory.
	if err := os.Setenv("TMPDIR", "/dev/shm"); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if o.delay > 0 {
		if !hasOwnNetwork() {
			return rerunInOwnNetwork(ctx)
		}
		if err := delayLoopback(ctx, o.delay); err != nil {
			return err
		}
	}

	switch {
	case o.crowd:
		tables, err := measureCrowds(ctx, o)
		if err != nil {
			return err
		}
		return publish(o.outDir, "crowd", tables, nil)
	case o.command:
		tables, err := measureCommands(ctx, o)
		if err != nil {
			return err
		}
		return publish(o.outDir, "command", tables, nil)
	case o.scale:
		rows, err := scale(ctx, o)
		if err != nil {
			return err
		}
		return publish(o.outDir, "scale", scaleTable(rows), scaleChart(rows))
	}
	r, err := compare(ctx, o)
	if err != nil {
		return err
	}
	return publish(o.outDir, "performance", comparisonTables(o, r), comparisonChart(o, r))
}

func publish(dir, name, tables string, chart []byte) error {
	if _, err := fmt.Print(tables); err != nil || dir == "" {
		return err
	}
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path+".md", []byte(tables), 0o644); err != nil || chart == nil {
		return err
	}
	return os.WriteFile(path+".svg", chart, 0o644)
}
