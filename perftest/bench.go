package perftest

import (
	"cmp"
	"errors"
	"strings"
	"testing"

	"github.com/streamslo/streamslo/internal/measure"
)

// Bench is [Run] for a benchmark, on the real clock. Each iteration runs the scenario once; the
// iterations are pooled, judged, and reported in units that benchstat reads, such as p90-ttft-ns,
// tok/s and $/Mtok. A breach in any repetition of -count makes go test exit non-zero.
//
// It runs a sub-benchmark named after the scenario or its load, and returns the last repetition.
func Bench(b *testing.B, target Target, s Scenario, slos ...SLO) *Result {
	b.Helper()
	j := newJob(b)
	defer j.close()
	if s.StopWhenDecided {
		return refuse(b, j, s, errors.New("Scenario.StopWhenDecided would make iterations differ: drop it, or use Run"))
	}
	sd, err := j.openOne(target, s, slos)
	if err == nil && sd.link == nil {
		_, err = sd.run(b, s, pass{}) // Simulated says why it cannot
	}
	if err != nil {
		return refuse(b, j, s, err)
	}

	// go test forgets a failure in a later repetition of -count, unless the benchmark's parent fails too.
	var repetitions []*Result
	var refusal error
	b.Run(subtestName(s), func(b *testing.B) {
		var iterations []*Result
		for b.Loop() {
			r, err := sd.run(b, s, pass{})
			if r == nil {
				refusal = err
				b.FailNow()
			}
			if iterations = append(iterations, r); err != nil {
				repetitions = append(repetitions, j.judge(measure.Chain(iterations...), slos))
				b.FailNow() // not break: b.Loop would add a complaint of its own
			}
		}
		r := j.judge(measure.Chain(iterations...), slos)
		repetitions = append(repetitions, r)
		eachHeadline(r, func(h measure.Headline, v measure.Value) { b.ReportMetric(v.X, h.Key) })
		if !r.Passed() {
			b.Fail()
		}
	})

	last := &Result{Test: j.test, Scenario: s.describe(), Incomplete: "the -bench pattern left the run out"}
	for _, last = range repetitions {
		conclude(b, last, nil)
		if !last.Passed() && len(last.Requests) > 0 {
			b.Logf("measured:\n%s", figures(last)) // a failed benchmark prints no metrics
		}
	}
	if refusal != nil {
		return refuse(b, j, s, refusal)
	}
	return last
}

// subtestName is a name for a subtest. A slash would start another level.
func subtestName(s Scenario) string {
	return strings.NewReplacer("req/s", "rps", "/", "_").Replace(cmp.Or(s.Name, s.Load.String()))
}
