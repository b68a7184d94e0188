package main

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/montanaflynn/stats"

	"github.com/streamslo/streamslo/internal/infer"
)

// pairedGate runs blocks in ABBA order while both sides' latency swings 5% up
// and 5% down, once over the longest run and from a random phase.
type pairedGate struct {
	q, worse            float64
	size, first, blocks int     // requests in a block; pairs at the first look and at the last
	correlation         float64 // between neighbours within a block
	blockNoise          float64 // the deviation of each block's own level, which pairing cannot cancel
	slowShare           float64 // of the candidate's requests take slowBy times as long
	only                estimator
}

const (
	swing  = 0.05
	slowBy = 5
)

// estimator leaves Paired just one of its two standard errors, to show why it takes both.
type estimator int

const (
	both estimator = iota
	jackknifeOnly
	perBlockOnly
)

func (g pairedGate) trial(r *rand.Rand) outcome {
	var sides [2]side
	var c infer.Change
	phase, sent := 2*math.Pi*r.Float64(), 0
	looks := infer.Looks(g.first, g.blocks)
	for _, blocks := range looks {
		for pair := len(sides[0].own); pair < blocks; pair++ {
			for _, which := range []int{pair % 2, 1 - pair%2} {
				values := latencies(r, g.size, g.correlation)
				level := math.Exp(g.blockNoise*r.NormFloat64()) * (1 + g.worse*float64(which))
				for i := range values {
					elapsed := float64(sent) / float64(2*g.blocks*g.size)
					values[i] *= level * (1 + swing*math.Sin(phase+2*math.Pi*elapsed))
					if which == 1 && g.slowShare > 0 && r.Float64() < g.slowShare {
						values[i] *= slowBy
					}
					sent++
				}
				sides[which].add(values, g.q)
			}
		}
		sides[0].sort()
		sides[1].sort()
		c = infer.Paired(blocks, func(without int) (float64, float64) {
			if g.only == perBlockOnly {
				without = -1
			}
			return sides[0].pooled(g.q, without), sides[1].pooled(g.q, without)
		}, func(i int) (float64, float64) {
			if g.only == jackknifeOnly {
				return 1, 1
			}
			return sides[0].own[i], sides[1].own[i]
		}, rule, len(looks))
		if c.Decision != infer.Undecided {
			break
		}
	}
	truth := g.truth()
	return outcome{decision: c.Decision, requests: sent / 2, flagged: c.Low <= truth && truth <= c.High}
}

// truth is the real change. With slow requests it ignores the swing, which
// moves it very little beside the width of the interval.
func (g pairedGate) truth() float64 {
	if g.slowShare == 0 {
		return g.worse
	}
	lo, hi := 1.0, float64(slowBy)
	for range 40 {
		ratio := (lo + hi) / 2
		at := math.Log(ratio * truePercentile(g.q))
		below := (1-g.slowShare)*stats.NormCdf(at, 0, sigma) + g.slowShare*stats.NormCdf(at, math.Log(slowBy), sigma)
		if below < g.q/100 {
			lo = ratio
		} else {
			hi = ratio
		}
	}
	return (1+g.worse)*lo - 1
}

// side is one target's blocks, all of one size.
type side struct {
	all []sample
	own []float64 // each block's percentile
}

type sample struct {
	value float64
	block int
}

func (s *side) add(values []float64, q float64) {
	slices.Sort(values)
	for _, v := range values {
		s.all = append(s.all, sample{v, len(s.own)})
	}
	s.own = append(s.own, values[infer.Rank(q, len(values))-1])
}

func (s *side) sort() {
	slices.SortFunc(s.all, func(a, b sample) int { return cmp.Compare(a.value, b.value) })
}

func (s *side) pooled(q float64, without int) float64 {
	n := len(s.all)
	if without >= 0 {
		n -= n / len(s.own)
	}
	above := n - infer.Rank(q, n)
	for i := len(s.all) - 1; ; i-- {
		if s.all[i].block == without {
			continue
		}
		if above == 0 {
			return s.all[i].value
		}
		above--
	}
}

// baselineGate records a fresh baseline and compares one more run with it. The
// level of every run is drawn anew, with a standard deviation of 1%.
type baselineGate struct {
	q, worse       float64
	runs, requests int
}

func (g baselineGate) trial(r *rand.Rand) outcome {
	measure := func(level float64) infer.Run {
		level *= math.Exp(0.01 * r.NormFloat64())
		values := latencies(r, g.requests, 0)
		for i := range values {
			values[i] *= level
		}
		slices.Sort(values)
		return infer.QuantileRun(values, g.q)
	}
	stored := make([]infer.Run, g.runs)
	for i := range stored {
		stored[i] = measure(1)
	}
	c := infer.Baseline(stored, measure(1+g.worse), rule)
	return outcome{decision: c.Decision, flagged: c.Low <= g.worse && g.worse <= c.High}
}
