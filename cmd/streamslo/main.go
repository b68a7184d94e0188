// Command streamslo runs the parts of the library that are useful outside go test.
// Run it with no arguments for a list of them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/streamslo/streamslo/internal/interrupt"
	"github.com/streamslo/streamslo/internal/setting"
)

type command struct {
	name, summary string
	run           func(ctx context.Context, args []string, stdout, stderr io.Writer) error
}

var commands = []command{
	{"run", "put a load on a server, and measure and judge it", runRun},
	{"compare", "show how each figure changed between two stored runs or directories", runCompare},
	{"mock", "serve a mock model", runMock},
	{"report", "gather the results in a directory into one summary and page", runReport},
	{"leaderboard", "rank the providers in a history directory", runLeaderboard},
}

// errUsage is returned by a command that has already said what is wrong with its arguments.
var errUsage = errors.New("bad usage")

// errNotPassed is returned by a command that has already shown what did not pass.
var errNotPassed = errors.New("not passed")

// An inputError is a mistake in what the command was given.
type inputError struct{ error }

func main() {
	interrupt.Catch() // for as long as the process lasts
	ctx, cancel := interrupt.Context(context.Background())
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	cancel()
	os.Exit(status)
}

// run returns the exit status: 1 for a failure, 2 for bad usage.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	setting.UseFlags()
	if len(args) == 0 {
		usage(stderr)
		return 2
	}
	if slices.Contains([]string{"help", "-h", "-help", "--help"}, args[0]) {
		usage(stdout)
		return 0
	}
	i := slices.IndexFunc(commands, func(c command) bool { return c.name == args[0] })
	if i < 0 {
		fmt.Fprintf(stderr, "streamslo: unknown command %q\n\n", args[0])
		usage(stderr)
		return 2
	}
	switch err := commands[i].run(ctx, args[1:], stdout, stderr); {
	case err == nil, errors.Is(err, flag.ErrHelp):
		return 0
	case errors.Is(err, errUsage):
		return 2
	case errors.Is(err, errNotPassed):
		return 1
	default:
		fmt.Fprintf(stderr, "streamslo %s: %v\n", args[0], err)
		if _, bad := errors.AsType[inputError](err); bad {
			return 2
		}
		return 1
	}
}

func usage(w io.Writer) {
	fmt.Fprint(w, "Usage: streamslo COMMAND [flags]\n\n")
	for _, c := range commands {
		fmt.Fprintf(w, "  %-12s %s\n", c.name, c.summary)
	}
	fmt.Fprint(w, "\nRun streamslo COMMAND -h for a command's flags.\n")
}

// parseAnywhere is parseFlags for flags that may also follow the other arguments, which it returns.
func parseAnywhere(flags *flag.FlagSet, args []string) (others []string, err error) {
	for {
		if err := parseFlags(flags, args); err != nil || flags.NArg() == 0 {
			return others, err
		}
		others, args = append(others, flags.Arg(0)), flags.Args()[1:]
	}
}

// parseFlags parses with a set that prints its own errors and help.
func parseFlags(flags *flag.FlagSet, args []string) error {
	err := flags.Parse(args)
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		return errUsage
	}
	return err
}
