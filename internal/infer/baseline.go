package infer

import "math"

const (
	// MinRuns is the fewest stored runs on which Baseline decides. With so few
	// the interval is wide: about three times that from MaxRuns.
	MinRuns = 3
	// MaxRuns is how many runs a baseline should keep. More narrow the interval little.
	MaxRuns = 10
)

// Run is one run's statistic. StdErr is its sampling error within the run, or 0
// for a statistic that has none to estimate.
type Run struct{ Value, StdErr float64 }

// QuantileRun gives percentile q of values in ascending order. The standard
// error comes from the spacing of the neighbouring ranks, and is infinite when
// they reach an infinite value. With no values, Value is NaN.
func QuantileRun(sorted []float64, q float64) Run {
	n := len(sorted)
	if n == 0 {
		return Run{Value: math.NaN()}
	}
	at := Rank(q, n) - 1
	run := Run{Value: sorted[at]}
	ranks := math.Sqrt(float64(n) * q / 100 * (1 - q/100)) // the rank's standard deviation
	if n == 1 || !(ranks > 0) {
		return run
	}
	reach := int(math.Ceil(2 * ranks))
	lo, hi := max(at-reach, 0), min(at+reach, n-1)
	run.StdErr = math.Inf(1)
	if finite(sorted[lo], sorted[hi]) {
		run.StdErr = ranks * (sorted[hi] - sorted[lo]) / float64(hi-lo)
	}
	return run
}

// MeanRun gives the mean of values. With none, Value is NaN.
func MeanRun(values []float64) Run {
	run := Run{Value: mean(values)}
	if finite(run.Value) {
		run.StdErr = math.Sqrt(sampleVariance(values) / float64(len(values)))
	}
	return run
}

// Baseline compares one new run with the mean of the stored ones, by Student's
// prediction interval. The spread of the stored runs holds both sampling error
// and the noise between runs. Standard errors only ever widen it: when the
// stored runs agree by luck, or the new run is noisier than they were.
//
// For a baseline in virtual time, use Exact.
func Baseline(stored []Run, current Run, rule Rule) Change {
	values := make([]float64, len(stored))
	for i, r := range stored {
		values[i] = r.Value
	}
	c, ok := rule.start(mean(values), current.Value)
	if len(stored) < MinRuns {
		c = unjudged(c)
		c.Runs = MinRuns
		return c
	}
	if !ok {
		return c
	}

	s := rule.scale(append(values, current.Value)...)
	gaps, variances := make([]float64, len(stored)), make([]float64, len(stored))
	for i, r := range stored {
		if !rule.usable(r.Value) {
			return c
		}
		gaps[i], variances[i] = s.gap(c.Base, r.Value), s.variance(r)
	}
	within := mean(variances)
	between := max(sampleVariance(gaps)-within, 0)
	excess := max(s.variance(current)-within, 0)
	if !finite(within, between, excess) {
		return c
	}

	// The half-width from k stored runs, were every run `factor` times as long.
	half := func(t float64, k int, factor float64) float64 {
		return t * math.Sqrt((between+within/factor)*(1+1/float64(k))+excess/factor)
	}
	k := len(stored)
	t := studentT(k-1, tail)
	judged := rule.judge(c, s, half(t, k, 1))
	if judged.Decision != Undecided {
		return judged
	}
	for runs := MaxRuns; runs > k && rule.decides(c, s, half(studentT(runs-1, tail), runs, 1)); runs-- {
		judged.Runs = runs
	}
	// Without standard errors the two kinds of noise cannot be told apart.
	if within+excess > 0 && rule.decides(c, s, 0) {
		tenths := firstAbove(10, func(tenths int) bool { return rule.decides(c, s, half(t, k, float64(tenths)/10)) })
		judged.Factor, judged.BetweenRuns = float64(tenths)/10, tenths == 0 && between > 0
	}
	return judged
}
