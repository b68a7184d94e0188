package infer

import "math"

// montanaflynn/stats exports no binomial, Student or hypergeometric distribution.

// atMost is P(X <= k) for X ~ Binomial(n, p), interpolated between whole k.
func atMost(k, n, p float64) float64 {
	if k >= n {
		return 1
	}
	return incompleteBeta(n-k, k+1, 1-p)
}

// atLeast is P(X >= k) for X ~ Binomial(n, p), interpolated between whole k.
func atLeast(k, n, p float64) float64 {
	if k <= 0 {
		return 1
	}
	return incompleteBeta(k, n-k+1, p)
}

// studentT is the value that Student's t exceeds with probability tail, below one half.
func studentT(df int, tail float64) float64 {
	// Bisect on x = df/(df+t²), which stays between 0 and 1 however large t is.
	v, lo, hi := float64(df), 0.0, 1.0
	for range 60 {
		if x := (lo + hi) / 2; incompleteBeta(v/2, 0.5, x) < 2*tail {
			lo = x
		} else {
			hi = x
		}
	}
	return math.Sqrt(v * (1 - hi) / hi)
}

// incompleteBeta is the regularised I_x(a, b), from its continued fraction (DLMF 8.17.22).
func incompleteBeta(a, b, x float64) float64 {
	switch {
	case x <= 0:
		return 0
	case x >= 1:
		return 1
	case x > (a+1)/(a+b+2):
		return 1 - betaFraction(b, a, 1-x)
	}
	return betaFraction(a, b, x)
}

// betaFraction converges in about sqrt(a+b) steps when x is below the mean.
func betaFraction(a, b, x float64) float64 {
	nonzero := func(v float64) float64 {
		if v == 0 {
			return 1e-300
		}
		return v
	}
	// Lentz's method for 1 + t1/(1 + t2/(1 + ...)).
	fraction, c, d := 1.0, 1.0, 0.0
	converged := func(term float64) bool {
		c, d = nonzero(1+term/c), 1/nonzero(1+term*d)
		fraction *= c * d
		return math.Abs(c*d-1) < 1e-14
	}
	for m := 0.0; m < 1e6; m++ {
		odd := converged(-(a + m) * (a + b + m) * x / ((a + 2*m) * (a + 2*m + 1)))
		even := converged((m + 1) * (b - m - 1) * x / ((a + 2*m + 1) * (a + 2*m + 2)))
		if odd && even {
			break
		}
	}
	front := lgamma(a+b) - lgamma(a) - lgamma(b) + a*math.Log(x) + b*math.Log1p(-x)
	return math.Exp(front) / (a * fraction)
}

// drawnAtLeast is the chance that `draws` of n items, taken without
// replacement, include at least k of the `marked` ones.
func drawnAtLeast(k, n, marked, draws int) float64 {
	choose := func(n, k int) float64 {
		return lgamma(float64(n+1)) - lgamma(float64(k+1)) - lgamma(float64(n-k+1))
	}
	all, sum := choose(n, draws), 0.0
	for i := max(k, 0, draws+marked-n); i <= min(marked, draws); i++ {
		term := math.Exp(choose(marked, i) + choose(n-marked, draws-i) - all)
		sum += term
		pastMean := float64(i)*float64(n) > float64(marked)*float64(draws)
		if pastMean && term <= sum*1e-15 {
			break
		}
	}
	return sum
}

func lgamma(x float64) float64 {
	v, _ := math.Lgamma(x)
	return v
}
