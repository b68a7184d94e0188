package judge

import (
	"slices"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// guarded runs check, and withholds a verdict that the run itself cannot support.
func guarded(r *metrics.Result, check func(*metrics.Result) metrics.Verdict) metrics.Verdict {
	v := check(r)
	if r == nil || v.Status == metrics.Inconclusive {
		return v
	}
	if r.Incomplete != "" {
		if v.Status == metrics.Fail && v.CoversFailures && !slices.ContainsFunc(r.Requests, func(q metrics.Request) bool { return measure.Interrupted(&q) }) {
			return v
		}
		return cutShort(v)
	}
	// standsIn judges again, on a copy of r that resolves some doubt against the verdict.
	standsIn := func(scenario func(*metrics.Result) *metrics.Result) bool {
		measure.Reclaim(len(r.Requests))
		defer measure.Reclaim(len(r.Requests))
		return check(scenario(r)).Status == v.Status
	}
	if h := measure.HealthOf(r); h.Slow() {
		if v.Status == metrics.Fail && !standsIn(measure.BestCase) ||
			v.Status == metrics.Pass && (h.UnderDelivered() || !standsIn(measure.WorstCase)) {
			return inconclusive(v, metrics.ReasonSlowGenerator, h.String())
		}
	}
	return v
}

func cutShort(v metrics.Verdict) metrics.Verdict {
	return inconclusive(v, metrics.ReasonCutShort, "the run was cut short")
}
