package infer

import "math"

// Level is the two-sided confidence of a comparison's interval, over all its
// looks. It bounds the rule's two errors at half a percent each: failing a
// candidate that is no worse, and passing one that is worse by twice the tolerance.
const Level = 0.99

const tail = (1 - Level) / 2

// Rule says how much worse a candidate may be. With tolerance d, a change fails
// when it is beyond d and its interval excludes zero, and passes when it is
// within d and its interval excludes 2d.
type Rule struct {
	Tolerance      float64 // negative or not finite decides nothing
	Relative       bool    // a share of the base, else a difference
	HigherIsBetter bool    // zero then counts as infinitely slow
}

// Change is the outcome of a comparison. Estimate, Low and High are signed so
// that positive is worse. Low and High are infinite where unbounded; Estimate is
// infinite or NaN where a side is, or where a relative rule meets a zero base.
type Change struct {
	Base, Candidate     float64
	Estimate, Low, High float64
	Decision            Decision

	// The rest is set only when Undecided.

	// Factor is about how many times the present data would decide it, or 0 if
	// there is no telling. For a baseline it applies to the stored runs as well.
	Factor float64
	// Runs is about how many stored runs in all, up to MaxRuns, would decide a
	// baseline comparison at their present size, or 0 if that many would not.
	Runs int
	// BetweenRuns says that the noise between runs is alone too wide for the
	// tolerance, so that more requests cannot help.
	BetweenRuns bool
}

// Exact compares two values that have no noise, such as those of virtual time.
// A change of precisely the tolerance passes.
func Exact(base, candidate float64, rule Rule) Change {
	c, ok := rule.start(base, candidate)
	if !ok {
		return c
	}
	return rule.judge(c, scale{}, 0)
}

// start gives the undecided change with an unbounded interval, and whether an
// interval is worth computing.
func (r Rule) start(base, candidate float64) (c Change, ok bool) {
	c = Change{Base: base, Candidate: candidate, Low: math.Inf(-1), High: math.Inf(1)}
	c.Estimate = r.change(base, candidate-base)
	if !finite(r.Tolerance) || r.Tolerance < 0 || !r.usable(base) {
		return c, false
	}
	if !r.usable(candidate) {
		if r.sign()*(candidate-base) > 0 {
			c.Low, c.High, c.Decision = c.Estimate, c.Estimate, Fail
		}
		return c, false
	}
	return c, true
}

// usable is false for what failed requests make of a statistic: an infinite
// time, or a speed of zero.
func (r Rule) usable(v float64) bool { return finite(v) && (v != 0 || !r.HigherIsBetter) }

func (r Rule) sign() float64 {
	if r.HigherIsBetter {
		return -1
	}
	return 1
}

// change puts a difference from base in the rule's terms.
func (r Rule) change(base, difference float64) float64 {
	switch {
	case difference == 0:
		return 0
	case r.Relative:
		return r.sign() * difference / math.Abs(base)
	}
	return r.sign() * difference
}

// judge applies the rule to an interval of the given half-width on the scale.
func (r Rule) judge(c Change, s scale, half float64) Change {
	if !finite(half) {
		return c
	}
	a := r.change(c.Base, s.shift(c.Candidate, -half)-c.Base)
	b := r.change(c.Base, s.shift(c.Candidate, +half)-c.Base)
	c.Low, c.High = min(a, b), max(a, b)

	// Wider than float rounding, and narrower than a nanosecond in an hour.
	slack := 1e-13
	if !r.Relative {
		slack *= max(math.Abs(c.Base), math.Abs(c.Candidate))
	}
	switch within := c.Estimate <= r.Tolerance+slack; {
	case within && c.High <= 2*r.Tolerance+slack:
		c.Decision = Pass
	case !within && c.Low > 0:
		c.Decision = Fail
	}
	return c
}

// decides reports whether an interval that narrow would settle the change.
func (r Rule) decides(c Change, s scale, half float64) bool {
	// An estimate on the very bound that it must exclude is settled by no amount of data.
	if c.Estimate == 0 && (r.Tolerance == 0 || r.Relative && c.Base == 0) {
		return false
	}
	return r.judge(c, s, half).Decision != Undecided
}

// scale is where noise is taken to be symmetric: in logarithms for a ratio of
// positive values, else in the values themselves.
type scale struct{ log bool }

func (r Rule) scale(values ...float64) scale {
	for _, v := range values {
		if v <= 0 {
			return scale{}
		}
	}
	return scale{log: r.Relative}
}

func (s scale) gap(from, to float64) float64 {
	if s.log {
		return math.Log(to / from)
	}
	return to - from
}

func (s scale) shift(v, by float64) float64 {
	if s.log {
		return v * math.Exp(by)
	}
	return v + by
}

func (s scale) variance(r Run) float64 {
	se := r.StdErr
	if s.log {
		se /= r.Value
	}
	return se * se
}
