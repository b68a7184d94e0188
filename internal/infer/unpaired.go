package infer

import "math"

// An Estimate is a figure with its standard error, which has DF degrees of freedom. With none, the error is unknown.
type Estimate struct {
	Value, StdErr float64
	DF            int
}

// Batched gives a run's figure the standard error that its values in consecutive batches show.
// Neighbouring requests share a queue, so they are far from independent; batches are closer to it.
func Batched(value float64, batches []float64) Estimate {
	if len(batches) < MinBlocks || !finite(batches...) {
		return Estimate{Value: value}
	}
	return Estimate{value, MeanRun(batches).StdErr, len(batches) - 1}
}

// Repeated is the mean of runs of one setting. Its error is the larger of what each run shows, and what they show between them.
func Repeated(runs []Estimate) Estimate {
	var values []float64
	var within float64
	df, known := 0, true
	for _, r := range runs {
		values, within, df, known = append(values, r.Value), within+r.StdErr*r.StdErr, df+r.DF, known && r.DF > 0
	}
	mean, n := MeanRun(values), len(runs)
	within = math.Sqrt(within) / float64(n)
	switch {
	case known && within >= mean.StdErr:
		return Estimate{mean.Value, within, df}
	case (known || n >= MinRuns) && finite(mean.Value):
		return Estimate{mean.Value, mean.StdErr, n - 1}
	}
	return Estimate{Value: mean.Value}
}

// Unpaired gives the change between two figures that were measured apart, with Welch's interval at [Level].
// The change is a share of the base if relative, and is positive for a rise. The interval is unbounded if an error is unknown.
func Unpaired(base, candidate Estimate, relative bool) Change {
	rule := Rule{Relative: relative}
	c, ok := rule.start(base.Value, candidate.Value)
	if !ok || base.DF == 0 || candidate.DF == 0 {
		return unjudged(c)
	}
	s := rule.scale(base.Value, candidate.Value)
	a, b := s.variance(Run{base.Value, base.StdErr}), s.variance(Run{candidate.Value, candidate.StdErr})
	if a+b == 0 || !finite(a+b) {
		return rule.judge(c, s, a+b)
	}
	df := (a + b) * (a + b) / (a*a/float64(base.DF) + b*b/float64(candidate.DF))
	return rule.judge(c, s, studentT(max(1, int(df+1e-9)), tail)*math.Sqrt(a+b))
}
