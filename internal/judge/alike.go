package judge

import (
	"fmt"
	"math"

	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A profile is what a comparison must know of one side, beside its statistic, to tell that it compares like with like.
type profile struct {
	value float64
	// paced is the value on the pace that was seen.
	paced float64
	// tokens is the length of the replies that decide the statistic: their mean, or for a tail of E2E the same tail. It is 0 where that is not known.
	tokens infer.Run
	failed float64 // the share of requests
	// buffering is the reason why paced is not value.
	buffering string
}

func profileOf(r *metrics.Result, s measure.Stat, value float64) profile {
	p := profile{value: value, paced: value, failed: failedShare(r, s)}
	length := measure.Stat{Metric: measure.OutputTokens, Kind: measure.Mean, Part: s.Part, Stage: s.Stage}
	if s.Metric == measure.E2E {
		length.Kind, length.Q = s.Kind, s.Q
	}
	if val, err := length.Of(r); err == nil {
		if p.tokens = (Baseline{Stat: length}).run(val); r.Virtual {
			p.tokens.StdErr = 0
		}
	}
	if s.Needs()&measure.Pace == 0 {
		return p
	}
	if b := measure.BufferingOf(r, s); b.Affects(s) {
		if paced, err := s.Of(b.SeenPace(s)); err == nil {
			p.paced, p.buffering = paced.X, b.String()
		}
	}
	return p
}

// alike withholds a pass that something other than the candidate's own speed or cost could explain.
func (d Difference) alike(v metrics.Verdict, base, candidate profile) metrics.Verdict {
	if v.Status != metrics.Pass {
		return v
	}
	if failed := max(base.failed, candidate.failed); failed > 0.5 {
		return inconclusive(v, metrics.ReasonFailedRequests, measure.Share.Format(failed)+" of the requests failed, so the comparison says little: mend the failures first")
	}
	if d.explainedByBuffering(base, candidate) {
		return inconclusive(v, metrics.ReasonBuffered, candidate.buffering)
	}
	if d.explainedByLength(base, candidate) {
		return inconclusive(v, metrics.ReasonNotComparable, fmt.Sprintf("the replies' lengths differ enough to explain it (%s tokens, against %s): "+
			`make them equal, as with "ignore_eos", or if the change is meant, judge it with fixed limits or a new baseline`,
			text.Number(candidate.tokens.Value, 4), text.Number(base.tokens.Value, 4)))
	}
	return v
}

func (d Difference) change(base, candidate float64) infer.Change {
	return infer.Exact(base, candidate, d.rule())
}

// explainedByBuffering also rejects a gain that is mostly gone on the pace that was seen: it would report buffering as speed.
func (d Difference) explainedByBuffering(base, candidate profile) bool {
	if candidate.buffering == "" {
		return false
	}
	raw, paced := d.change(base.value, candidate.value), d.change(base.paced, candidate.paced)
	return paced.Decision == infer.Fail || raw.Estimate < -d.Tolerance && paced.Estimate > raw.Estimate/2
}

func (d Difference) explainedByLength(base, candidate profile) bool {
	b, c, m := base.tokens, candidate.tokens, d.Stat.Metric
	if m == measure.OutputTokens || b.Value == 0 || c.Value == 0 || math.Abs(b.Value-c.Value) <= max(0.02*b.Value, 3*math.Hypot(b.StdErr, c.StdErr)) {
		return false
	}
	// Much shorter replies are a lighter load, which flatters every figure.
	return c.Value < b.Value/2 || d.change(base.value, candidate.value*math.Pow(b.Value/c.Value, m.Length)).Decision == infer.Fail
}
