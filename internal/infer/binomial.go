package infer

import "sort"

// Binomial is the exact test, one-sided each way, of whether the share of
// requests past a limit is below `allowed` (0.1 for p90). When it is Undecided,
// more is how many further requests would decide it if the share seen so far
// held, or 0 if there is no telling.
//
// Nothing is decided unless allowed is in [0, 1) and confidence in [0.5, 1).
func Binomial(n, past int, allowed, confidence float64) (d Decision, more int) {
	if !testable(allowed, confidence) || past < 0 || past > n {
		return Undecided, 0
	}
	alpha := significance(confidence)
	decide := func(n, past float64) Decision {
		switch {
		case atMost(past, n, allowed) <= alpha:
			return Pass
		case atLeast(past, n, allowed) <= alpha:
			return Fail
		}
		return Undecided
	}
	if d := decide(float64(n), float64(past)); d != Undecided {
		return d, 0
	}
	return Undecided, moreNeeded(n, past, decide)
}

// QuantileRanks gives the 1-based order statistics that bound percentile q from
// below and from above, each one-sided at the given confidence. Binomial passes
// a limit at or above value hi, and fails one below value lo. An unbounded side
// is 0 or n+1.
func QuantileRanks(n int, q, confidence float64) (lo, hi int) {
	allowed := (100 - q) / 100
	if !testable(allowed, confidence) {
		return 0, n + 1
	}
	alpha := significance(confidence)
	// A limit with r values at or below it has n-r past it.
	lo = sort.Search(n+1, func(r int) bool { return atLeast(float64(n-r), float64(n), allowed) > alpha })
	hi = sort.Search(n+1, func(r int) bool { return atMost(float64(n-r), float64(n), allowed) <= alpha })
	return lo, hi
}

func testable(allowed, confidence float64) bool {
	return allowed >= 0 && allowed < 1 && confidence >= 0.5 && confidence < 1
}

// significance is 1-confidence, nudged so that rounding cannot break an exact
// tie, such as 0.1² against 1-0.99.
func significance(confidence float64) float64 { return (1 - confidence) * (1 + 1e-10) }

// moreNeeded extends a run at its present share of breaches until it is decided.
func moreNeeded(n, past int, decide func(n, past float64) Decision) int {
	share := float64(past) / float64(max(n, 1))
	total := firstAbove(n, func(m int) bool { return decide(float64(m), share*float64(m)) != Undecided })
	return max(total-n, 0)
}
