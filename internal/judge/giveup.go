package judge

import (
	"sync"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// CanStillPass reports whether a run whose first n requests failed could pass one of the SLOs that judge failures.
// opening describes the run and holds the first of those requests. total is the number planned, or 0 if unknown.
func CanStillPass[S SLO](slos []S, opening *metrics.Result, n, total int) bool {
	for _, slo := range slos {
		switch h := builtIn(slo); {
		case h.baseline != nil:
			if h.baseline.Stat.Metric.CoversFailures {
				return true
			}
		case h.threshold == nil:
			if mayCoverFailures(slo, opening) {
				return true
			}
		case h.threshold.Stat.Metric.CoversFailures:
			s := h.threshold.Stat
			share, counted := h.threshold.allowedShare()
			if !counted || s.Part != "" || s.Stage != "" || share >= 1 || share > 0 && total == 0 || share*float64(total) > float64(n)-1e-9 {
				return true
			}
		}
	}
	return false
}

// mayCoverFailures asks a user's SLO. It was written for a finished run, so it may panic on this
// one or stop its goroutine. The run then goes on, and the SLO gets its turn at the end.
func mayCoverFailures(slo SLO, opening *metrics.Result) bool {
	covers := true
	var asking sync.WaitGroup
	asking.Go(func() {
		defer func() { _ = recover() }()
		covers = slo.Check(opening).CoversFailures
	})
	asking.Wait()
	return covers
}
