// Package infer turns measurements into decisions with stated error rates.
// Everything is a deterministic function of numbers; docs/statistics.md gives
// the methods and the study that checks them.
package infer

import "math"

// Decision is what the evidence supports.
type Decision int

// The zero Decision is Undecided, so that nothing passes by default.
const (
	Undecided Decision = iota
	Pass
	Fail
)

func (d Decision) String() string {
	switch d {
	case Pass:
		return "pass"
	case Fail:
		return "fail"
	default:
		return "undecided"
	}
}

// Rank is the 1-based nearest rank of percentile q, in (0, 100], among n
// values. It is 0 when there are none.
func Rank(q float64, n int) int {
	if n <= 0 {
		return 0
	}
	// A product that is whole in decimal can land a few ulps above it in binary.
	const ulps = 1e-15
	rank := math.Ceil(q * float64(n) / 100 * (1 - ulps))
	return min(max(int(rank), 1), n)
}

// horizon bounds every forecast of a sample size: past it there is no telling.
const horizon = 1_000_000_000

// firstAbove is the least count above n that is enough, or 0 if none within the
// horizon is. Once true, enough must stay true.
func firstAbove(n int, enough func(int) bool) int {
	lo, hi := n, n+1
	for !enough(hi) {
		if hi >= horizon {
			return 0
		}
		lo, hi = hi, min(2*hi, horizon)
	}
	for hi-lo > 1 {
		if mid := lo + (hi-lo)/2; enough(mid) {
			hi = mid
		} else {
			lo = mid
		}
	}
	return hi
}

func finite(values ...float64) bool {
	for _, v := range values {
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return false
		}
	}
	return true
}
