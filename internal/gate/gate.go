// Package gate checks its input, runs it on the engine, judges the result and publishes it: for one run,
// a sweep, a comparison or a search. It knows nothing of package testing, so that a command can use it too.
package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/report"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A Gate serves one call, such as perftest.Run. Close it after use.
type Gate struct {
	Env  Env
	Test metrics.Test
	// Virtual says that the caller is itself inside a synctest bubble.
	Virtual bool
	// Cacheable says that go test may cache the outcome, and later report it without running anything.
	Cacheable bool
	// UsedFromEnv says that the test has asked for the environment's endpoint, so its own handlers may be calling that.
	UsedFromEnv bool
	// Progress, if set, gets a line every few seconds. Log gets what PERFTEST_LOG asks for.
	Progress, Log io.Writer
	// ProgressEvery, if set, is the time between those lines.
	ProgressEvery time.Duration
	// Starting, if set, is told of each run before it begins.
	Starting func(engine.Scenario)
	// ArtifactDir, if set, is where go test keeps the call's files. A run that is killed is marked there too.
	ArtifactDir string
	// Command says that the caller is not go test, so that Test.Rerun takes none of its flags.
	Command bool

	// endpoints are those that the call was given.
	endpoints []*Endpoint
	// serverMetrics are those that the call's SLOs are on.
	serverMetrics []*measure.Metric
	placeholder   placeholder
	cleanups      []func()
	// published, if set, is called once the call's result has been saved.
	published func() error
}

// Close unlocks the endpoints and closes their connections.
func (g *Gate) Close() {
	for _, cleanup := range slices.Backward(g.cleanups) {
		cleanup()
	}
	g.placeholder.release()
}

// Measure makes one run with no SLOs. The Result is nil if the input was refused.
func (g *Gate) Measure(ctx context.Context, e Endpoint, s engine.Scenario) (*metrics.Result, error) {
	targets, err := g.open(ctx, s, fitsAny, Target{Endpoint: &e})
	if err != nil {
		return nil, err
	}
	return targets[0].run(ctx, s, runOptions{})
}

// Run makes one run and judges it. It returns an error only if the input was refused.
func (g *Gate) Run(ctx context.Context, t Target, s engine.Scenario, slos []judge.SLO) (*metrics.Result, error) {
	session, err := g.Open(ctx, t, s, slos)
	if err != nil {
		return nil, err
	}
	return session.run(ctx, s, runOptions{decider: session.decider(s)})
}

// A Session is a target that is ready for one or more runs under the same SLOs.
type Session struct {
	gate   *Gate
	target *target
	slos   []judge.SLO
	// usualFailures is the share of requests that failed at the lowest rate of a search.
	usualFailures *float64
}

// Open checks the input and reaches the target.
func (g *Gate) Open(ctx context.Context, t Target, s engine.Scenario, slos []judge.SLO) (*Session, error) {
	g.noteEndpoints(t)
	if err := g.checkBaselines(s, slos); err != nil {
		return nil, err
	}
	g.serverMetrics = judge.ServerMetrics(slos)
	targets, err := g.open(ctx, s, fitsSLOs(s, slos), t)
	if err != nil {
		return nil, err
	}
	targets[0].canStillPass = canStillPass(s, slos)
	return &Session{gate: g, target: targets[0], slos: slos}, nil
}

// Measure makes a run without judging it. The Result is nil if the input was refused.
func (session *Session) Measure(ctx context.Context, s engine.Scenario) (*metrics.Result, error) {
	return session.target.run(ctx, s, runOptions{})
}

// Judge pools runs that followed one another, and judges them as one.
func (session *Session) Judge(s engine.Scenario, runs ...*metrics.Result) *metrics.Result {
	r := measure.Chain(runs...)
	hashWorkload(r, s, conversations(runs[0]), session.slos)
	return session.gate.judge(r, session.slos)
}

func (session *Session) run(ctx context.Context, s engine.Scenario, o runOptions) (*metrics.Result, error) {
	r, err := session.target.run(ctx, s, o)
	if r == nil {
		return nil, err
	}
	hashWorkload(r, s, conversations(r), session.slos)
	return session.gate.judge(r, session.slos), nil
}

// decider returns what ends a run as soon as its SLOs are decided, or nil if the scenario does not ask for that.
func (session *Session) decider(s engine.Scenario) *judge.Decider {
	if !s.StopWhenDecided {
		return nil
	}
	d := judge.NewDecider(session.slos, !s.Load.Closed())
	d.OnlyFail = s.Load.Random()
	return d
}

// judge returns r with its verdicts, having written the baselines if that was asked for.
func (g *Gate) judge(r *metrics.Result, slos []judge.SLO) *metrics.Result {
	r.Test = g.Test
	if g.Env.Update {
		r = updateBaselines(r, slos)
	} else {
		r = judge.All(r, slos)
	}
	safe := g.Redacted(r)
	r.Verdicts, r.Warnings = safe.Verdicts, safe.Warnings
	return r
}

// Refusal is the result of a call whose input was refused. It is published too, so that a summary cannot miss it.
// message is err's distinct lines, safe for a terminal.
func (g *Gate) Refusal(s engine.Scenario, err error) (r *metrics.Result, message string) {
	var lines []string
	hide := g.hider()
	for line := range strings.SplitSeq(err.Error(), "\n") {
		for _, name := range slices.Concat(s.Parts, s.Load.StageNames()) {
			line = strings.ReplaceAll(line, name, hide(name))
		}
		if line = text.Clean(line); !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	r = &metrics.Result{
		Test: g.Test, Scenario: g.describe(s),
		Incomplete: strings.Join(lines, "; "), IncompleteReason: engine.ReasonOf(engine.WithReason(metrics.IncompleteBadInput, err)),
	}
	return judge.AttachVerdicts(r, nil), strings.Join(lines, "\n")
}

// Publish writes r wherever the environment asks, and to moreDirs. It returns the paths of the pages.
// curve is the sweep or search that r is in, or nil.
func (g *Gate) Publish(r *metrics.Result, curve []*metrics.Result, moreDirs ...string) (pages []string, err error) {
	if safe := g.Redacted(r); safe != r {
		curve = changed(curve, func(step **metrics.Result) {
			if *step == r {
				*step = safe
			}
		})
		r = safe
	}
	curve = changed(curve, func(step **metrics.Result) { *step = g.Redacted(*step) })
	var errs []error
	for _, dir := range append([]string{g.Env.ReportDir}, moreDirs...) {
		if dir == "" {
			continue
		}
		base, err := report.Save(dir, r, curve)
		if errs = append(errs, err); err == nil {
			pages = append(pages, text.Clean(base)+".html")
		}
	}
	if g.Env.GitHub {
		errs = append(errs, report.GitHub(os.Stdout, g.Env.StepSummary, r))
	}
	if err := errors.Join(errs...); err != nil {
		return pages, fmt.Errorf("the report was not saved (check PERFTEST_REPORT_DIR): %w", err)
	}
	if !r.Test.Exploratory {
		g.placeholder.owed = false
	}
	if published := g.published; published != nil {
		g.published, err = nil, published()
	}
	return pages, err
}
