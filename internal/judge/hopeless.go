package judge

import "github.com/streamslo/streamslo/perftest/metrics"

// Allows reports whether a run that began with n failures like these could still pass one of
// the SLOs that judge failures. total is its number of requests, or 0 if that is not known.
func Allows[S SLO](slos []S, failed []metrics.Request, n, total int) bool {
	for _, slo := range slos {
		switch h := unwrap(slo); {
		case h.baseline != nil:
			if h.baseline.Stat.Metric.CoversFailures {
				return true
			}
		case h.threshold == nil:
			if slo.Check(&metrics.Result{Requests: failed}).CoversFailures {
				return true
			}
		case h.threshold.Stat.Metric.CoversFailures:
			s := h.threshold.Stat
			share, counted := h.threshold.allowed()
			if !counted || s.Part != "" || s.Stage != "" || share >= 1 || share > 0 && total == 0 || share*float64(total) > float64(n)-1e-9 {
				return true
			}
		}
	}
	return false
}
