package infer

import "math"

// MinBlocks is the fewest block pairs on which Paired decides.
const MinBlocks = 4

// Looks gives the block counts at which a gate that adds blocks is judged: from
// first, doubling, up to the ceiling. Counts are even, to balance the ABBA
// order, and never above the larger argument; below 2 there are none.
func Looks(first, ceiling int) []int {
	ceiling = max(first, ceiling) &^ 1
	if ceiling < 2 {
		return nil
	}
	var looks []int
	for n := max(first+first&1, MinBlocks); n < ceiling; n += min(n, ceiling-n) {
		looks = append(looks, n)
	}
	return append(looks, ceiling)
}

// Paired compares two sides measured in interleaved pairs of blocks. pooled
// gives their statistics over every block but one (-1 for all), and block those
// of one pair. looks is the length of the whole schedule from Looks, at every look.
//
// Blocks are the unit of independence, so requests within one may be correlated.
// The standard error is the larger of two. The jackknife's is that of the pooled
// statistic, but is erratic for a percentile of small blocks; that of the
// per-block changes is steady, but blind to a tail that one block rarely holds.
func Paired(blocks int, pooled func(without int) (base, candidate float64), block func(i int) (base, candidate float64), rule Rule, looks int) Change {
	base, candidate := math.NaN(), math.NaN()
	if blocks > 0 {
		base, candidate = pooled(-1)
	}
	c, ok := rule.start(base, candidate)
	if blocks < MinBlocks {
		c = unjudged(c)
		if blocks > 0 {
			c.Factor = MinBlocks / float64(blocks)
		}
		return c
	}
	if !ok {
		return c
	}

	values := []float64{base, candidate}
	for i := range blocks {
		b, a := pooled(i)
		if !rule.usable(b) || !rule.usable(a) {
			return c // one block away from infinite
		}
		values = append(values, b, a)
	}
	s := rule.scale(values...)
	var without, own []float64
	for i := range blocks {
		without = append(without, s.gap(values[2+2*i], values[3+2*i]))
		// One block can lack a value, or be infinite, where the pool is not.
		if g := s.gap(block(i)); finite(g) {
			own = append(own, g)
		}
	}
	n := float64(blocks)
	variance := max(sampleVariance(without)*(n-1)*(n-1)/n, sampleVariance(own)/n)

	half := func(m int) float64 {
		return studentT(m-1, tail/float64(max(looks, 1))) * math.Sqrt(variance*n/float64(m))
	}
	judged := rule.judge(c, s, half(blocks))
	if judged.Decision == Undecided {
		judged.Factor = float64(firstAbove(blocks, func(m int) bool { return rule.decides(c, s, half(m)) })) / n
	}
	return judged
}

// unjudged withdraws any decision, for want of data.
func unjudged(c Change) Change {
	c.Decision, c.Low, c.High = Undecided, math.Inf(-1), math.Inf(1)
	return c
}
