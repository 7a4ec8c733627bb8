package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// flags parses the flags of one subcommand. A flag that is not on the command line is taken from its DMUTEX_ variable.
type flags struct {
	command  string
	help     string
	set      *flag.FlagSet
	listed   []*flag.Flag // in the order of the help text
	given    map[string]bool
	valueErr error // why a value was invalid; package flag's own error would name the flag with one dash
}

func newFlags(command, help string) *flags {
	f := &flags{command: command, help: help, set: flag.NewFlagSet(command, flag.ContinueOnError), given: map[string]bool{}}
	f.set.SetOutput(io.Discard)
	return f
}

// value defines a flag with a value. Its usage names the value in back quotes.
func (f *flags) value(name, usage string, parse func(string) error) {
	f.set.Func(name, usage, f.setter(name, parse))
	f.listed = append(f.listed, f.set.Lookup(name))
}

func (f *flags) setter(name string, parse func(string) error) func(string) error {
	return func(text string) error {
		f.given[name] = true
		if err := parse(strings.TrimSpace(text)); err != nil {
			f.valueErr = fmt.Errorf("--%s: %s", name, describe(err))
		}
		return f.valueErr
	}
}

func (f *flags) text(target *string, name, usage string) {
	f.value(name, usage, func(text string) error {
		*target = text
		return nil
	})
}

func (f *flags) address(target *string, name, usage string) {
	f.value(name, usage, func(text string) error {
		*target = text
		return checkAddress(text)
	})
}

func (f *flags) duration(target *time.Duration, minimum time.Duration, name, usage string) {
	f.value(name, usage, func(text string) (err error) {
		*target, err = time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
		if err != nil {
			return fmt.Errorf("%q is not a duration: write a number and a unit, as in 5s, 500ms or 1m30s", text)
		}
		if *target < minimum {
			return fmt.Errorf("%q is too short: use at least %v", text, minimum)
		}
		return nil
	})
}

func (f *flags) toggle(target *bool, name, usage string) {
	f.set.BoolFunc(name, usage, f.setter(name, func(text string) error {
		switch strings.ToLower(text) {
		case "true", "yes", "on", "1":
			*target = true
		case "false", "no", "off", "0":
			*target = false
		default:
			return fmt.Errorf("%q is neither true nor false", text)
		}
		return nil
	}))
	f.listed = append(f.listed, f.set.Lookup(name))
}

// ignore accepts flags that this command has no use for, so that a script can give all commands the same ones.
func (f *flags) ignore(names ...string) {
	for _, name := range names {
		f.set.String(name, "", "")
	}
}

// parse returns the arguments that are not flags, wherever they stand.
func (f *flags) parse(args []string) (operands []string, err error) {
	for {
		if err := f.set.Parse(args); err != nil {
			return nil, f.explain(err)
		}
		if f.set.NArg() == 0 {
			break
		}
		operands, args = append(operands, f.set.Arg(0)), f.set.Args()[1:]
	}
	for _, listed := range f.listed {
		variable := variableOf(listed.Name)
		if text := os.Getenv(variable); !f.given[listed.Name] && strings.TrimSpace(text) != "" {
			if err := listed.Value.Set(text); err != nil {
				return nil, usageErrorf("%s, for %w", variable, err)
			}
		}
	}
	return operands, nil
}

// typed reports whether a flag was on the command line, and not only in the environment.
func (f *flags) typed(name string) (found bool) {
	f.set.Visit(func(set *flag.Flag) { found = found || set.Name == name })
	return found
}

func variableOf(name string) string {
	return "DMUTEX_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

func (f *flags) explain(err error) error {
	switch {
	case f.valueErr != nil:
		return exit{exitUsage, f.valueErr}
	case errors.Is(err, flag.ErrHelp):
		f.printHelp()
		return err
	case strings.HasSuffix(err.Error(), ": -secret"):
		return usageErrorf("there is no --secret, as every user can read a command line: use --secret-file or %s",
			secretVariable)
	}
	return f.usageError(strings.Replace(err.Error(), ": -", ": --", 1))
}

func (f *flags) usageError(problem string) error {
	return usageErrorf("%s; see `dmutex help %s`", problem, f.command)
}

// require returns an error that names each of the flags that was not given.
func (f *flags) require(names ...string) error {
	var missing []string
	for _, name := range names {
		if !f.given[name] {
			missing = append(missing, fmt.Sprintf("--%s (or %s)", name, variableOf(name)))
		}
	}
	if missing == nil {
		return nil
	}
	return f.usageError("missing " + strings.Join(missing, ", "))
}

func (f *flags) printHelp() {
	fmt.Print(f.help, "\nFlags:\n")
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, listed := range f.listed {
		value, usage := flag.UnquoteUsage(listed)
		fmt.Fprintf(table, "  --%s %s\t%s\n", listed.Name, strings.ToUpper(value), usage)
	}
	_ = table.Flush() // help that cannot be printed needs no error message
	fmt.Printf("\nEach flag can be set in the environment instead: --secret-file as DMUTEX_SECRET_FILE, and so on.\n"+
		"%s can hold the secret itself.\n", secretVariable)
}

func checkAddress(addr string) error {
	_, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%q is not a host and a port: write host:port, as in 10.0.0.1:7000, app-0:7000 or [::1]:7000", addr)
	}
	return nil
}
