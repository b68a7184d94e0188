package chart

import (
	"math"

	"github.com/streamslo/streamslo/internal/text"
)

// An Axis runs from zero to the largest value on it, unless Max is above Min.
type Axis struct {
	Label    string
	Min, Max float64
	// Format writes a tick's value. Nil writes a plain number.
	Format func(float64) string
	// Ticks, if set, take the place of round numbers. Of two that overlap, the later is dropped.
	Ticks []Tick
	// Whole keeps ticks off fractions, for a count.
	Whole bool
}

// A Tick is a labelled place on an [Axis].
type Tick struct {
	At    float64
	Label string
}

// A scale maps the values lo to hi onto the drawing's from to to.
type scale struct {
	lo, hi, from, to float64
	ticks            []Tick
}

// newScale, if roomy, ends the axis on a tick above the largest value.
func newScale(a Axis, values []float64, roomy bool) scale {
	s := scale{lo: a.Min, hi: a.Max}
	fixed := finite(a.Min) && finite(a.Max) && a.Max-a.Min > 1e-12
	if !fixed {
		s.lo, s.hi = 0, 0
		for _, v := range values {
			if finite(v) {
				s.hi = max(s.hi, v)
			}
		}
		if s.hi < 1e-12 {
			s.hi = 1
		}
	}
	step := roundStep((s.hi - s.lo) / 6)
	if a.Whole {
		step = math.Ceil(step)
	}
	if roomy && !fixed {
		s.hi = step * math.Ceil(s.hi*1.02/step)
	}
	ticks := a.Ticks
	if ticks == nil {
		for i := range 9 {
			at := step * (math.Ceil(s.lo/step) + float64(i))
			if a.Format != nil {
				ticks = append(ticks, Tick{at, a.Format(at)})
			} else {
				ticks = append(ticks, Tick{at, text.Number(at, 4)})
			}
		}
	}
	for _, t := range ticks {
		if t.At >= s.lo && t.At <= s.hi+step*1e-9 {
			s.ticks = append(s.ticks, t)
		}
	}
	return s
}

// roundStep is the least of 1, 2 and 5 times a power of ten that is at least x.
func roundStep(x float64) float64 {
	power := math.Pow10(int(math.Floor(math.Log10(x))))
	for _, m := range []float64{1, 2, 5} {
		if m*power >= x*(1-1e-9) {
			return m * power
		}
	}
	return 10 * power
}

// at is where v is drawn, to a tenth of a pixel and never off the chart.
func (s scale) at(v float64) float64 {
	share := min(max((v-s.lo)/(s.hi-s.lo), 0), 1)
	// The conversion stops a fused multiply-add, which would make processors disagree.
	return math.Round(10*(s.from+float64(share*(s.to-s.from)))) / 10
}
