package judge

import (
	"cmp"
	"fmt"

	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/setting"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// allowedShare is the share of requests that may be past the limit, for an SLO that comes down to counting them.
func (t Threshold) allowedShare() (float64, bool) {
	switch s := t.stat; {
	case s.Windowed: // it matters when the breaches came, so only the whole run can decide
		return 0, false
	case s.Metric == measure.ErrorRate && !t.atLeast:
		return t.limit, true
	case s.Metric == measure.Goodput && t.atLeast:
		return 1 - t.limit, true
	case s.Kind != measure.Percentile || s.Metric.Request == nil || s.Q == 100:
		return 0, false
	case t.atLeast:
		return s.Q / 100, true
	default:
		return (100 - s.Q) / 100, true
	}
}

// isBreach reports whether q is on the wrong side of the limit, and whether it counts at all.
func (t Threshold) isBreach(q *metrics.Request) (past, counts bool) {
	switch s := t.stat; {
	case !s.Covers(q):
		return false, false
	case s.Metric == measure.ErrorRate && !t.atLeast:
		return q.Failure != nil, true
	case s.Metric == measure.Goodput && t.atLeast:
		good, counts := measure.Good(q, s.Limits)
		return !good, counts
	case s.Metric.Request == nil:
		return false, false
	default:
		x, ok := s.Metric.Sample(q)
		return !t.holds(x), ok
	}
}

// breaches has an entry for each request that counts, in order of issue.
func (t Threshold) breaches(r *metrics.Result) []bool {
	var all []bool
	for i := range r.Requests {
		if past, counts := t.isBreach(&r.Requests[i]); counts {
			all = append(all, past)
		}
	}
	return all
}

func count(flags []bool) (n int) {
	for _, f := range flags {
		if f {
			n++
		}
	}
	return n
}

// level is the confidence of the SLO's test. An SLO with none stops a run at 0.95.
func (t Threshold) level() float64 { return cmp.Or(t.confidence, 0.95) }

func (t Threshold) binomialTest(v *metrics.Verdict, r *metrics.Result, val measure.Value) {
	allowed, _ := t.allowedShare()
	past := t.breaches(r)
	decision, more := infer.Pass, 0
	if allowed < 1 {
		decision, more = infer.Binomial(len(past), count(past), allowed, t.level())
	}
	v.Detail = fmt.Sprintf("%d of %d past the limit", count(past), len(past))
	if t.stat.Kind == measure.Percentile {
		lo, hi := infer.QuantileRanks(len(val.Sorted), t.stat.Q, t.level())
		bound := func(rank int) string {
			if rank < 1 || rank > len(val.Sorted) {
				return "unbounded"
			}
			return t.stat.Metric.Unit.Format(val.Sorted[rank-1])
		}
		addDetail(v, fmt.Sprintf("interval %s to %s", bound(lo), bound(hi)))
	}
	t.conclude(v, decision, len(past), more, val.Requests)
}

// sequentialTest replays the test that ran during the run, so that a stored Result gives the same verdict.
func (t Threshold) sequentialTest(v *metrics.Verdict, r *metrics.Result, val measure.Value) {
	test := t.newTest()
	requests := 0
	for i := 0; i < len(r.Requests) && test.decision == infer.Undecided; i++ {
		if r.StoppedEarly && r.Requests[i].ID != i {
			break // only the fastest users got past a gap, so their requests would flatter the run
		}
		test.add(&r.Requests[i])
		requests++
	}
	v.Detail = fmt.Sprintf("sequential test: %d of the first %d past the limit", test.breaches, test.samples)
	more := 0
	if test.sequential != nil {
		more = test.sequential.More()
	}
	t.conclude(v, test.decision, test.samples, more, requests)

	// The test trusts the first requests to speak for the rest. Those that came later may show otherwise.
	if v.Status == metrics.Pass && !t.holds(val.X) {
		allowed, _ := t.allowedShare()
		past := t.breaches(r)
		decide(v, infer.Undecided)
		if d, _ := infer.Binomial(len(past), count(past), allowed, t.level()); d == infer.Fail {
			decide(v, d)
		}
		addDetail(v, fmt.Sprintf("but %d of all %d, so the run was not steady: drop %v", count(past), len(past), setting.StopWhenDecided))
	}
}

func (t Threshold) conclude(v *metrics.Verdict, d infer.Decision, samples, more, requests int) {
	decide(v, d)
	v.Want += " at confidence " + text.Number(100*t.level(), 6) + "%"
	switch {
	case d != infer.Undecided:
	case more > 0 && samples > 0:
		v.Needs = requestsFor(samples+more, measure.Value{Samples: samples, Requests: requests})
		addDetail(v, fmt.Sprintf("it needs about %d more (%s in all)", v.Needs-requests, text.Count(v.Needs, "request")))
	default:
		addDetail(v, "too close to the limit for more requests to be likely to decide it")
	}
}

// clustering warns if the SLO's statistical test assumes an independence that the run lacks.
func (t Threshold) clustering(r *metrics.Result) []metrics.Warning {
	if _, counted := t.allowedShare(); !counted || !t.confident && !r.StoppedEarly || !infer.Clustered(t.breaches(r)) {
		return nil
	}
	return []metrics.Warning{measure.Warningf(metrics.WarningClustered, "the breaches of %s are clustered, as queueing or a slow spell makes them: "+
		"requests are not independent, so the verdict is less sure than its confidence says; run for longer", t.stat.Name())}
}
