package perftest

import (
	"cmp"
	"errors"
	"strings"
	"testing"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/report"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Bench is [Run] for a benchmark, on the real clock. Each iteration runs the scenario once; the
// iterations are pooled, judged, and reported in units that benchstat reads, such as p90-ttft-ns,
// tok/s and $/Mtok. A breach in any repetition of -count makes go test exit non-zero.
//
// It runs a sub-benchmark named after the scenario or its load, and returns the last repetition.
func Bench(b *testing.B, target Target, s Scenario, slos ...SLO) *Result {
	b.Helper()
	c := begin(b)
	defer c.end()
	if s.StopWhenDecided {
		return c.refuse(s, errors.New("Scenario.StopWhenDecided would make iterations differ: drop it, or use Run"))
	}
	scenario, to := s.internal(), c.target(target)
	session, err := c.gate.Open(c.ctx, to, scenario, internalSLOs(slos))
	if err == nil && to.Simulate != nil {
		_, err = session.Measure(c.ctx, scenario) // Simulated says why it cannot
	}
	if err != nil {
		return c.refuse(s, err)
	}

	// go test forgets a failure in a later repetition of -count, unless the benchmark's parent fails too.
	var repetitions []*Result
	var refusal error
	b.Run(c.subtestName(s), func(b *testing.B) {
		c.reportTo(b)
		var iterations []*Result
		for b.Loop() {
			r, err := session.Measure(c.ctx, scenario)
			if r == nil {
				refusal = err
				b.FailNow()
			}
			if iterations = append(iterations, r); err != nil {
				repetitions = append(repetitions, session.Judge(scenario, iterations...))
				b.FailNow() // not break: b.Loop would add a complaint of its own
			}
		}
		r := session.Judge(scenario, iterations...)
		repetitions = append(repetitions, r)
		for h, v := range measure.HeadlinesOf(r) {
			b.ReportMetric(v.X, h.Key)
		}
		if !r.Passed() {
			b.Fail()
		}
	})

	c.reportTo(b)
	last := &Result{
		Test: c.gate.Test, Scenario: scenario.Describe(),
		Incomplete: "the -bench pattern left the run out", IncompleteReason: metrics.IncompleteCancelled,
	}
	for _, last = range repetitions {
		c.conclude(last, nil)
		if !last.Passed() && len(last.Requests) > 0 {
			b.Logf("measured:\n%s", report.Figures(last)) // a failed benchmark prints no metrics
		}
	}
	if refusal != nil {
		return c.refuse(s, refusal)
	}
	return last
}

// subtestName is a name for a subtest. A slash would start another level.
func (c *testCall) subtestName(s Scenario) string {
	return strings.NewReplacer("req/s", "rps", "/", "_").Replace(c.gate.Hide(cmp.Or(s.Name, s.Load.String())))
}
