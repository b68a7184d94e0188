package infer

import "github.com/montanaflynn/stats"

// sampleVariance is exactly 0 for equal values, and for fewer than two.
func sampleVariance(values []float64) float64 {
	if len(values) < 2 {
		return 0
	}
	v, _ := stats.SampleVariance(offsets(values)) // errs only when empty
	return v
}

// mean is exact for equal values, and NaN for none.
func mean(values []float64) float64 {
	if len(values) == 0 || !finite(values...) {
		m, _ := stats.Mean(values) // NaN comes with the error
		return m
	}
	m, _ := stats.Mean(offsets(values))
	return values[0] + m
}

// offsets from the first value sum without rounding when the values are equal.
func offsets(values []float64) []float64 {
	out := make([]float64, len(values))
	for i, v := range values {
		out[i] = v - values[0]
	}
	return out
}
