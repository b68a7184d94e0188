package infer

import "math"

// Sequential tests the same claim as Binomial, and may be consulted after every
// request. Each direction is a mixture of likelihood ratios, a supermartingale
// while the opposite claim is true; by Ville's inequality it ever reaches
// 1/(1-confidence) with probability at most 1-confidence.
//
// Add requests in order of issue: fast ones finish first, so the order of
// completion flatters a slow system. A run that ends undecided stays so; a
// second look with Binomial would spend the error rate twice.
type Sequential struct {
	better, worse mixture
	threshold     float64
	n, past       int
	decision      Decision
}

// NewSequential starts a test. Its arguments are those of Binomial.
func NewSequential(allowed, confidence float64) *Sequential {
	if !testable(allowed, confidence) {
		return &Sequential{threshold: math.Inf(1)}
	}
	return &Sequential{
		better:    newMixture(allowed, -1),
		worse:     newMixture(allowed, +1),
		threshold: 1 / (1 - confidence),
	}
}

// Add records one request and returns the decision, which never changes once made.
func (s *Sequential) Add(past bool) Decision {
	if s.decision != Undecided {
		return s.decision
	}
	s.n++
	if past {
		s.past++
	}
	s.decision = s.decide(float64(s.n), float64(s.past))
	return s.decision
}

// More is how many further requests would decide the test if the share of
// breaches so far held. It is 0 once decided, or if there is no telling.
func (s *Sequential) More() int {
	if s.decision != Undecided {
		return 0
	}
	return moreNeeded(s.n, s.past, s.decide)
}

func (s *Sequential) decide(n, past float64) Decision {
	switch {
	case s.better.evidence(n, past) >= s.threshold:
		return Pass
	case s.worse.evidence(n, past) >= s.threshold:
		return Fail
	}
	return Undecided
}

// alternative is one rival share of breaches: its prior weight, and the log
// likelihood ratio that a breach and a clean request each contribute.
type alternative struct{ weight, breach, clean float64 }

type mixture []alternative

// newMixture spreads alternatives over log odds from 4 down to 0.006 away from
// the allowed share. The far ones weigh most: clear cases are where stopping saves.
func newMixture(allowed, direction float64) mixture {
	if allowed == 0 {
		if direction < 0 {
			return nil // no run shows that a breach is impossible
		}
		return mixture{{weight: 1, breach: math.MaxFloat64}} // and one breach refutes it
	}
	const count, decay = 20, 0.8
	m := make(mixture, count)
	shift, weight := 4*direction, (1-decay)/(1-math.Pow(decay, count))
	for i := range m {
		clean := -math.Log1p(allowed * math.Expm1(shift))
		m[i] = alternative{weight: weight, breach: shift + clean, clean: clean}
		shift, weight = shift/math.Sqrt2, weight*decay
	}
	return m
}

func (m mixture) evidence(n, past float64) float64 {
	sum := 0.0
	for _, a := range m {
		sum += a.weight * math.Exp(past*a.breach+(n-past)*a.clean)
	}
	return sum
}
