package perftest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamslo/streamslo/internal/bubble"
	"github.com/streamslo/streamslo/internal/callsite"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/gate"
	"github.com/streamslo/streamslo/internal/interrupt"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/report"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A testCall is one call of Run, Bench, Compare, Sweep or Capacity: a gate, and the test that it reports to.
type testCall struct {
	// t gets the output. It is caller, or one of its subtests.
	t, caller testing.TB
	gate      *gate.Gate
	ctx       context.Context
	// cleanups run when the call ends.
	cleanups []func()
}

var errNearTimeout = engine.WithReason(metrics.IncompleteDeadline, errors.New("go test's -timeout was about to expire: raise it, or send less"))

func newGate() *gate.Gate {
	// test.testlogfile is set exactly when go test may cache the run. The flag is internal, so a test pins it.
	log := flag.Lookup("test.testlogfile")
	return &gate.Gate{Env: gate.ReadEnv(), Virtual: bubble.Inside(), Cacheable: log != nil && log.Value.String() != ""}
}

// begin starts a call. End it after use.
func begin(t testing.TB) *testCall {
	c := &testCall{gate: newGate(), ctx: t.Context(), caller: t}
	c.gate.Test, c.gate.UsedFromEnv = callsite.Of(t), len(usedFromEnv.Values(t)) > 0
	c.reportTo(t)
	// go test runs each package in its own directory, and their reports belong together.
	if dir := &c.gate.Env.ReportDir; *dir != "" && !filepath.IsAbs(*dir) {
		*dir = filepath.Join(callsite.ModuleRoot(), *dir)
	}
	if testFlag("artifacts") {
		c.gate.ArtifactDir = t.ArtifactDir()
	}
	if c.gate.Virtual {
		return c
	}
	c.narrow(interrupt.Context(c.ctx))
	if inner := underlyingT(t); inner != nil {
		if deadline, ok := inner.Deadline(); ok {
			// Past the deadline the binary panics, and the figures are lost.
			margin := min(max(time.Until(deadline)/10, time.Second), 20*time.Second, time.Until(deadline)/2)
			c.narrow(context.WithDeadlineCause(c.ctx, deadline.Add(-margin), errNearTimeout))
		}
	}
	return c
}

func (c *testCall) narrow(ctx context.Context, cancel context.CancelFunc) {
	c.ctx, c.cleanups = ctx, append(c.cleanups, cancel)
}

func (c *testCall) end() {
	c.caller.Helper()
	if c.t.Skipped() {
		c.gate.Skipped()
	}
	c.gate.Close()
	for _, cleanup := range c.cleanups {
		cleanup()
	}
	if err := interrupt.Err(); err != nil {
		if !c.caller.Failed() { // the signal came after the run's end
			c.caller.Errorf("%v", err)
		}
		startNoMoreTests()
	}
}

// startNoMoreTests lets the process end soon after a signal. Ending it here would lose the test's output and its cleanups.
var startNoMoreTests = sync.OnceFunc(func() {
	if f := flag.Lookup("test.failfast"); f != nil {
		_ = f.Value.Set("true") // if that fails, later calls are still refused
	}
})

// reportTo sends the call's output to t, which is its test or a subtest.
func (c *testCall) reportTo(t testing.TB) {
	c.t = t
	if verbose() {
		c.gate.Progress = t.Output()
	}
	if c.gate.Env.LogRequests {
		c.gate.Log = t.Output()
	}
}

// target converts the user's. For a run on the real clock it starts to catch Ctrl-C, so that the run can write its reports.
func (c *testCall) target(target Target) gate.Target {
	if err := interrupt.Err(); err != nil {
		return gate.Target{Err: engine.WithReason(metrics.IncompleteCancelled, err)}
	}
	if _, simulated := target.(Simulated); !simulated && !c.gate.Virtual {
		c.cleanups = append(c.cleanups, interrupt.Catch())
	}
	switch target := target.(type) {
	case Simulated:
		return gate.Target{Simulate: func(ctx context.Context, run gate.RunFunc) (*Result, error) { return target.run(ctx, c.t, run) }}
	case Endpoint:
		return gate.Target{Endpoint: target.internal()}
	case *Endpoint:
		if target != nil {
			return gate.Target{Endpoint: target.internal()}
		}
	}
	return gate.Target{Err: fmt.Errorf("the target is %T: give an Endpoint or a Simulated", target)}
}

func internalSLOs(slos []SLO) []judge.SLO {
	all := make([]judge.SLO, len(slos))
	for i, slo := range slos {
		all[i] = slo
	}
	return all
}

// conclude tells the test the outcome of a judged run, and publishes it. curve is the sweep that it is in.
func (c *testCall) conclude(r *Result, curve []*Result) {
	t := c.t
	t.Helper()
	switch message := report.Message(r); {
	case !r.Passed():
		t.Errorf("%s", message)
	case verbose():
		t.Logf("%s", strings.TrimRight(message+"\n\n"+report.Figures(r)+"\n"+report.BreakdownText(r), "\n"))
	}
	if _, benchmark := t.(*testing.B); !benchmark {
		for h, v := range measure.HeadlinesOf(r) {
			t.Attr(h.Key, strconv.FormatFloat(v.X, 'f', -1, 64))
		}
	}
	c.publish(r, curve)
	c.reportLaterFailure(r)
}

// publish saves r's reports. One that is lost fails the test.
func (c *testCall) publish(r *Result, curve []*Result) {
	c.t.Helper()
	var artifacts string
	if testFlag("artifacts") {
		artifacts = c.t.ArtifactDir()
	}
	pages, err := c.gate.Publish(r, curve, artifacts)
	for _, page := range pages {
		if !r.Test.Exploratory && (verbose() || !r.Passed()) {
			c.t.Logf("report: %s", page)
		}
	}
	if err != nil {
		c.t.Errorf("%s", text.Clean(err.Error()))
	}
}

// refuse stops the test for bad input.
func (c *testCall) refuse(s Scenario, err error) *Result {
	c.t.Helper()
	r, message := c.gate.Refusal(s.internal(), err)
	c.publish(r, nil)
	c.t.Fatalf("%s", message)
	return r
}

// reportedFailures maps the context of each test that has concluded a run to whether one did not pass.
var reportedFailures sync.Map

// reportLaterFailure leaves a failing report for a test that fails although its runs passed,
// as on a later assertion. A summary of the reports would otherwise be green.
func (c testCall) reportLaterFailure(r *Result) {
	t := c.t
	t.Helper()
	key := t.Context()
	reported, watched := reportedFailures.LoadOrStore(key, new(atomic.Bool))
	if !r.Passed() {
		reported.(*atomic.Bool).Store(true)
	}
	if watched {
		return
	}
	stub := &Result{Test: r.Test, Scenario: r.Scenario, Target: r.Target, Virtual: r.Virtual, Started: r.Started, Verdicts: []metrics.Verdict{{
		Status: metrics.Fail, Reason: metrics.ReasonTestFailed, Subject: metrics.SubjectTest,
		Name: "Rest of the test", Got: "failed", Want: "passed", Detail: "the run passed its own SLOs: see go test's output",
	}}}
	stub.Test.Curve = ""
	t.Cleanup(func() {
		t.Helper()
		reportedFailures.Delete(key)
		if t.Failed() && !reported.(*atomic.Bool).Load() {
			c.publish(stub, nil)
		}
	})
}

// testFlag reports whether one of go test's own flags is on. Outside a test binary none is.
func testFlag(name string) bool {
	f := flag.Lookup("test." + name)
	return f != nil && f.Value.String() != "false"
}

func verbose() bool { return testFlag("v") }
