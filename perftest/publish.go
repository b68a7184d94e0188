package perftest

import (
	"errors"
	"flag"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/streamslo/streamslo/internal/callsite"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/report"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// LoadResult reads the JSON file that a run left in PERFTEST_REPORT_DIR or among go test's artifacts.
func LoadResult(path string) (*Result, error) { return report.Load(path) }

// reportDir is PERFTEST_REPORT_DIR, or "". A relative one is taken from the module's root:
// go test runs each package in its own directory, and their reports belong together.
func reportDir() string {
	dir := strings.TrimSpace(os.Getenv("PERFTEST_REPORT_DIR"))
	if dir == "" || filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(callsite.ModuleRoot(), dir)
}

// conclude tells t the outcome of a judged run, and leaves its files. curve is the sweep that it is in.
func conclude(t testing.TB, r *Result, curve []*Result) {
	t.Helper()
	switch message := judge.Explain(r); {
	case !r.Passed():
		t.Errorf("%s", message)
	case verbose():
		t.Logf("%s", strings.TrimRight(message+"\n\n"+figures(r)+"\n"+report.BreakdownText(r), "\n"))
	}
	if _, benchmark := t.(*testing.B); !benchmark {
		eachHeadline(r, func(h measure.Headline, v measure.Value) { t.Attr(h.Key, strconv.FormatFloat(v.X, 'f', -1, 64)) })
	}
	publish(t, r, curve)
	watchOutcome(t, r)
}

// reportedFailures maps the context of each test that has concluded a run to whether one did not pass.
var reportedFailures sync.Map

// watchOutcome leaves a failing report for a test that fails although its runs passed,
// as on a later assertion. A summary of the reports would otherwise be green.
func watchOutcome(t testing.TB, r *Result) {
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
		Status: metrics.Fail, Name: "Rest of the test", Got: "failed", Want: "passed", Detail: "the run passed its own SLOs: see go test's output",
	}}}
	stub.Test.Curve = ""
	t.Cleanup(func() {
		t.Helper()
		reportedFailures.Delete(key)
		if t.Failed() && !reported.(*atomic.Bool).Load() {
			publish(t, stub, nil)
		}
	})
}

// eachHeadline calls f with those headline figures that r has.
func eachHeadline(r *Result, f func(measure.Headline, measure.Value)) {
	for _, h := range measure.Headlines {
		if v, err := h.Stat.Of(r); err == nil && v.Partial == nil && !math.IsInf(v.X, 0) {
			f(h, v)
		}
	}
}

func figures(r *Result) string {
	var all []string
	eachHeadline(r, func(h measure.Headline, v measure.Value) {
		figure := h.Stat.Metric.Unit.Format(v.X)
		if v.Estimated {
			figure = "~" + figure
		}
		all = append(all, h.Stat.Name()+" "+figure)
	})
	if half := (len(all) + 1) / 2; half > 2 {
		return strings.Join(all[:half], ", ") + "\n" + strings.Join(all[half:], ", ")
	}
	return strings.Join(all, ", ")
}

// publish writes r wherever the environment asks. A report that is lost fails the test.
func publish(t testing.TB, r *Result, curve []*Result) {
	t.Helper()
	var dirs []string
	if dir := reportDir(); dir != "" {
		dirs = append(dirs, dir)
	}
	if testFlag("artifacts") {
		dirs = append(dirs, t.ArtifactDir())
	}
	var errs []error
	for _, dir := range dirs {
		base, err := report.Save(dir, r, curve)
		if errs = append(errs, err); err == nil && !r.Test.Exploratory && (verbose() || !r.Passed()) {
			t.Logf("report: %s.html", text.Clean(base))
		}
	}
	if os.Getenv("GITHUB_ACTIONS") == "true" {
		errs = append(errs, report.GitHub(os.Stdout, os.Getenv("GITHUB_STEP_SUMMARY"), r))
	}
	if err := errors.Join(errs...); err != nil {
		t.Errorf("the report was not saved (check PERFTEST_REPORT_DIR): %s", text.Clean(err.Error()))
	}
}

// refuse stops t for bad input. That too leaves a report, so that a summary cannot miss it.
func refuse(t testing.TB, j *job, s Scenario, err error) *Result {
	t.Helper()
	var lines []string
	for line := range strings.SplitSeq(err.Error(), "\n") {
		if line = text.Clean(line); !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	r := judge.With(&Result{Test: j.test, Scenario: s.describe(), Incomplete: strings.Join(lines, "; ")}, nil)
	publish(t, r, nil)
	t.Fatalf("%s", strings.Join(lines, "\n"))
	return r
}

// testFlag reports whether one of go test's own flags is on. Outside a test binary none is.
func testFlag(name string) bool {
	f := flag.Lookup("test." + name)
	return f != nil && f.Value.String() != "false"
}

func verbose() bool { return testFlag("v") }
