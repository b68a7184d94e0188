package load

import (
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/streamslo/streamslo/internal/seed"
)

// Keys that keep the random streams of one seed apart.
const (
	arrivalStream = iota + 0x10ad
	thinkStream
)

// Arrivals yields an open loop's due times, in order. Unless the Shape is staged or listed it ends only at MaxSpan.
func (s Shape) Arrivals(key uint64) iter.Seq[time.Duration] {
	if s.Listed {
		return slices.Values(s.Times)
	}
	return func(yield func(time.Duration) bool) {
		var start time.Duration
		for i, seg := range s.Segments {
			rng := seed.Rand(key, arrivalStream, uint64(i))
			// x counts expected arrivals. Gaps have mean 1 in x, and timeOf bends x to the ramp.
			x := 0.0
			if seg.Kind != Even {
				x = seg.gap(rng)
			}
			for ; ; x += seg.gap(rng) {
				t, ok := seg.timeOf(x)
				if !ok {
					break
				}
				if !yield(start + t) {
					return
				}
			}
			start += seg.Duration
		}
	}
}

func (seg Segment) gap(rng *rand.Rand) float64 {
	switch seg.Kind {
	case Poisson:
		return rng.ExpFloat64()
	case Gamma:
		shape := 1 / (seg.CV * seg.CV)
		return gamma(rng, shape) / shape
	default:
		return 1
	}
}

// timeOf is when x arrivals are expected to have come, or false if that is past the segment's end.
func (seg Segment) timeOf(x float64) (time.Duration, bool) {
	end, seconds := MaxSpan, x/seg.From
	if seg.Duration > 0 {
		end = seg.Duration
		if x >= (seg.From+seg.To)/2*end.Seconds() {
			return 0, false
		}
	}
	if seg.To != seg.From && x > 0 {
		slope := (seg.To - seg.From) / end.Seconds()
		seconds = 2 * x / (seg.From + math.Sqrt(max(0, float64(seg.From*seg.From)+float64(2*slope*x))))
	} else if x == 0 {
		seconds = 0
	}
	ns := math.Round(seconds * 1e9)
	if seg.Kind != Even {
		ns = math.Round(seconds*1e6) * 1e3 // coarse enough to hide how processors round logarithms
	}
	return time.Duration(ns), ns < float64(end)
}

// gamma draws from the gamma distribution of scale 1, by Marsaglia and Tsang's method.
func gamma(rng *rand.Rand, shape float64) float64 {
	if shape < 1 {
		return gamma(rng, shape+1) * math.Pow(rng.Float64(), 1/shape)
	}
	d := shape - 1.0/3
	for {
		z := rng.NormFloat64()
		v := math.Pow(1+z/math.Sqrt(9*d), 3)
		if v > 0 && math.Log(rng.Float64()) < z*z/2+d-d*v+d*math.Log(v) {
			return d * v
		}
	}
}

// NextActive is the first time from t on at which user u, counted from 0, may send.
// A user is active while the level is above its number.
func (s Shape) NextActive(u int, t time.Duration) (time.Duration, bool) {
	if !s.Staged {
		return t, true
	}
	var start time.Duration
	for _, seg := range s.Segments {
		from, to := start, start+seg.Duration
		start = to
		level := float64(u)
		if level >= max(seg.From, seg.To) {
			continue
		}
		if level >= min(seg.From, seg.To) {
			crossing := from + time.Duration(math.Round(float64(seg.Duration)*(level-seg.From)/(seg.To-seg.From)))
			if seg.To > seg.From {
				from = crossing
			} else {
				to = crossing
			}
		}
		if t < to {
			return max(t, from), true
		}
	}
	return 0, false
}

// Think is the pause that follows request id.
func (s Shape) Think(key uint64, id int) time.Duration {
	if s.ThinkMax == s.ThinkMin {
		return s.ThinkMin
	}
	return s.ThinkMin + time.Duration(seed.Mix(key, thinkStream, uint64(id))%uint64(s.ThinkMax-s.ThinkMin+1))
}
