package judge

import (
	"sync"

	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

// CanStillPass reports whether a run whose first n requests failed could pass one of the SLOs that judge failures.
// opening describes the run and holds the first of those requests. total is the number planned, or 0 if unknown.
func CanStillPass(slos []spec.SLO, opening *metrics.Result, n, total int) bool {
	for _, slo := range slos {
		t, hasThreshold := thresholdIn(slo)
		b, hasBaseline := baselineIn(slo)
		switch slo.(type) {
		case Threshold, Baseline:
		default:
			v, answered := askEarly(slo, opening)
			switch {
			case !answered:
				return true
			case !v.CoversFailures:
				continue
			case !hasThreshold || v.Status != t.Check(opening).Status:
				return true // it does not go by a threshold that it embeds
			}
		}
		if hasBaseline && b.stat.Metric.CoversFailures || hasThreshold && t.allowsFailures(n, total) {
			return true
		}
	}
	return false
}

func (t Threshold) allowsFailures(n, total int) bool {
	s := t.stat
	share, counted := t.wholeRun().allowedShare() // what the whole run does not allow, some window does not
	return s.Metric.CoversFailures &&
		(!counted || s.Part != "" || s.Stage != "" || s.Admitted || share >= 1 || share > 0 && total == 0 || share*float64(total) > float64(n)-1e-9)
}

// askEarly asks a user's SLO. It was written for a finished run, so it may panic on this
// one or stop its goroutine. The run then goes on, and the SLO gets its turn at the end.
func askEarly(slo spec.SLO, opening *metrics.Result) (v metrics.Verdict, answered bool) {
	var asking sync.WaitGroup
	asking.Go(func() {
		defer func() { _ = recover() }()
		v = slo.Check(opening)
		answered = true
	})
	asking.Wait()
	return v, answered
}
