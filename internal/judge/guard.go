package judge

import (
	"errors"
	"slices"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A checkFunc judges one SLO on a run.
type checkFunc func(*metrics.Result) metrics.Verdict

// standsIn judges again, on a copy of r that resolves some doubt against the verdict.
func (check checkFunc) standsIn(v metrics.Verdict, r *metrics.Result, doubt func() *metrics.Result) bool {
	measure.Reclaim(len(r.Requests))
	defer measure.Reclaim(len(r.Requests))
	return check(doubt()).Status == v.Status
}

// onSeenPace withholds a pass on s that rests on tokens whose pace was not seen.
func (check checkFunc) onSeenPace(v metrics.Verdict, r *metrics.Result, s measure.Stat) metrics.Verdict {
	if v.Status != metrics.Pass || s.Needs()&measure.Pace == 0 {
		return v
	}
	if b := measure.BufferingOf(r, s); b.Affects(s) && !check.standsIn(v, r, func() *metrics.Result { return b.SeenPace(s) }) {
		return inconclusive(v, metrics.ReasonBuffered, b.String())
	}
	return v
}

// guarded runs check, and withholds a verdict that a run cut short or a late generator cannot support.
func guarded(r *metrics.Result, check checkFunc) metrics.Verdict {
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
	if h := measure.HealthOf(r); h.Slow() {
		best, worst := func() *metrics.Result { return measure.BestCase(r) }, func() *metrics.Result { return measure.WorstCase(r) }
		if v.Status == metrics.Fail && !check.standsIn(v, r, best) ||
			v.Status == metrics.Pass && (h.UnderDelivered() || !check.standsIn(v, r, worst)) {
			return inconclusive(v, metrics.ReasonSlowGenerator, h.Doubt())
		}
	}
	return v
}

// missingData is the verdict on a statistic that cannot be read.
func missingData(v metrics.Verdict, err error) metrics.Verdict {
	if errors.Is(err, measure.ErrBuffered) {
		return inconclusive(v, metrics.ReasonBuffered, err.Error())
	}
	return inconclusive(v, metrics.ReasonMissingData, err.Error())
}

func cutShort(v metrics.Verdict) metrics.Verdict {
	return inconclusive(v, metrics.ReasonCutShort, "the run was cut short")
}
