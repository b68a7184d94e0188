package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/gate"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/load"
	"github.com/streamslo/streamslo/internal/report"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// runName stands where a test's name would.
const runName = "streamslo run"

// A runCall is one use of streamslo run: a gate, and the terminal that it reports to.
type runCall struct {
	gate     *gate.Gate
	target   gate.Target
	slos     []judge.SLO
	advice   adviser
	stdout   io.Writer
	progress *progressLine
	// err is what the command will end with.
	err error
}

func runRun(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	env := gate.ReadEnv()
	refuse := func(err error) error {
		var lines []string
		for line := range strings.SplitSeq(err.Error(), "\n") {
			lines = append(lines, env.Endpoint.Redact(line))
		}
		return inputError{errors.New(strings.Join(slices.Compact(lines), "\n"))}
	}
	f, err := parseRunFlags(args, env, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return err
	} else if err = cmp.Or(err, env.EndpointErr); err != nil {
		return refuse(err)
	}
	advice := newAdviser(f, env.Endpoint)
	files := &fileHost{log: stderr}
	defer files.close()
	scenarios, err := f.scenarios(files)
	if err == nil && f.printGo {
		err = f.writeTest(stdout, scenarios)
	} else if err == nil && env.Shard.On() {
		err = errors.New("PERFTEST_SHARD is set, and only a test can be sharded: unset it, or add -go to get the test")
	}
	if err != nil {
		return refuse(errors.New(advice.reword(err.Error())))
	} else if f.printGo {
		return nil
	}

	env.ReportDir = f.reportDir
	c := &runCall{target: gate.Target{Endpoint: &f.endpoint}, slos: f.slos, advice: advice, stdout: stdout, progress: newProgressLine(stderr, !env.LogRequests)}
	c.gate = &gate.Gate{
		Env: env, Command: true, Test: metrics.Test{Name: runName, Rerun: commandLine(args, f.endpoint.Redact)},
		Progress: c.progress, ProgressEvery: c.progress.every(), Log: stderr,
		Starting: func(s engine.Scenario) { c.progress.announce("running " + s.Load.String()) },
	}
	defer c.gate.Close()
	switch {
	case f.capacity:
		err = c.search(ctx, scenarios[0], scenarios[1].Load)
	case len(scenarios) > 1:
		err = c.sweep(ctx, scenarios)
	default:
		err = c.single(ctx, scenarios[0])
	}
	if c.progress.clear(); err == nil {
		return c.err
	}
	if ctx.Err() != nil {
		err = engine.WithReason(metrics.IncompleteCancelled, err)
	}
	r, message := c.gate.Refusal(scenarios[0], err)
	advice.rewordResult(r)
	message = advice.reword(message)
	_, _ = c.gate.Publish(r, nil) // the refusal may well be that nothing can be written
	if ctx.Err() != nil {
		return errors.New(message)
	}
	return refuse(errors.New(message))
}

// single, like sweep and search, returns an error only if the input was refused.
func (c *runCall) single(ctx context.Context, s engine.Scenario) error {
	r, err := c.gate.Run(ctx, c.target, s, c.slos)
	if err == nil {
		c.conclude(r, nil)
	}
	return err
}

func (c *runCall) sweep(ctx context.Context, scenarios []engine.Scenario) error {
	var loads []load.Shape
	for _, s := range scenarios {
		loads = append(loads, s.Load)
	}
	session, err := c.gate.OpenCurve(ctx, c.target, scenarios[0], loads, c.slos)
	if err != nil {
		return err
	}
	var curve []*metrics.Result
	for _, s := range scenarios {
		c.gate.Test.Name = runName + ", " + s.Load.String()
		r, err := session.Step(ctx, s)
		if err != nil {
			return err
		}
		curve = append(curve, r)
		c.conclude(r, curve)
		if c.print(""); r.Incomplete != "" { // what stopped this run would stop the next
			break
		}
	}
	c.print(report.CurveText(curve))
	return nil
}

func (c *runCall) search(ctx context.Context, s engine.Scenario, to load.Shape) error {
	found, err := c.gate.Search(ctx, c.target, s, s.Load, to, c.slos)
	for _, r := range found.Runs {
		if r != found.Deciding {
			c.publish(r, found.Runs)
		}
	}
	if err == nil {
		c.conclude(found.Deciding, found.Runs)
		c.print("\n" + report.SearchText(found.Runs, found.Best, found.AtCeiling))
	}
	return err
}

func (c *runCall) conclude(r *metrics.Result, curve []*metrics.Result) {
	if !r.Passed() {
		c.err = cmp.Or(c.err, errNotPassed)
	}
	pages := c.publish(r, curve) // first, as a closed pipe on standard output ends the process
	c.print(report.Terminal(c.gate.Redacted(r)))
	for _, page := range pages {
		c.print("report: " + page)
	}
}

// publish words r's advice for the command, and saves its reports. One that is lost fails the command.
func (c *runCall) publish(r *metrics.Result, curve []*metrics.Result) (pages []string) {
	c.progress.clear()
	c.advice.rewordResult(r)
	pages, err := c.gate.Publish(r, curve)
	if err != nil {
		c.err = errors.New(text.Clean(err.Error()))
	}
	return pages
}

func (c *runCall) print(s string) { fmt.Fprintln(c.stdout, s) }

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// commandLine is the command that repeats this one, without its secrets.
func commandLine(args []string, redact func(string) string) string {
	line := runName
	for _, arg := range args {
		line += " " + shellWord(redact(arg))
	}
	return line
}
