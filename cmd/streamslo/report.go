package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"path/filepath"

	"github.com/streamslo/streamslo/internal/atomicfile"
	"github.com/streamslo/streamslo/internal/gate"
	"github.com/streamslo/streamslo/internal/report"
	"github.com/streamslo/streamslo/internal/report/page"
)

const reportUsage = `Usage: streamslo report [-o OUT] DIR

Gathers the results under DIR into summary.md and summary.html, and prints the summary.
Exits with status 1 if a run did not pass, a file cannot be read, or there is no result.

`

func runReport(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	flags := flag.NewFlagSet("report", flag.ContinueOnError)
	flags.SetOutput(stderr)
	out := flags.String("o", "", "the `directory` to write the summary to (default DIR)")
	flags.Usage = func() {
		fmt.Fprint(stderr, reportUsage)
		flags.PrintDefaults()
	}
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	if flags.NArg() != 1 {
		fmt.Fprint(stderr, "streamslo report: give one directory, after any flags\n\n")
		flags.Usage()
		return errUsage
	}
	dir := flags.Arg(0)
	if *out == "" {
		*out = dir
	}
	summary, err := report.Gather(ctx, dir)
	if err != nil {
		return err
	}
	fmt.Fprint(stdout, summary.Text())
	if gate.ReadEnv().GitHub {
		fmt.Fprint(stdout, summary.Annotations())
	}

	// They are written even with no result, or an earlier summary would pass for this one.
	markdown, html := filepath.Join(*out, "summary.md"), filepath.Join(*out, "summary.html")
	if err := errors.Join(atomicfile.Write(markdown, []byte(summary.Markdown())), atomicfile.Write(html, summary.HTML())); err != nil {
		return fmt.Errorf("%w; give another directory with -o", err)
	}
	if summary.Empty() {
		return fmt.Errorf("no results under %s: run go test -count=1 with PERFTEST_REPORT_DIR set to it", page.Plain(dir))
	}
	fmt.Fprintf(stdout, "\nwrote %s and %s\n", page.Plain(markdown), page.Plain(html))
	if !summary.Passed() {
		return errors.New(summary.Outcome())
	}
	fmt.Fprintln(stdout, summary.Outcome())
	return nil
}
