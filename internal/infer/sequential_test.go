package infer

import (
	"math"
	"math/bits"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamslo/streamslo/internal/seed"
)

// Carrying the probability of every undecided count gives the error rates exactly.
func TestSequentialErrorRatesOnTheLimit(t *testing.T) {
	for _, allowed := range []float64{0.01, 0.1, 0.5} {
		s := NewSequential(allowed, 0.95)
		open, decided := []float64{1}, map[Decision]float64{}
		for n := 1; n <= 1000; n++ {
			next := make([]float64, n+1)
			for k, p := range open {
				next[k] += p * (1 - allowed)
				next[k+1] += p * allowed
			}
			for k, p := range next {
				if p == 0 {
					continue
				}
				if d := s.decide(float64(n), float64(k)); d != Undecided {
					decided[d] += p
					next[k] = 0
				}
			}
			open = next
		}
		for _, d := range []Decision{Pass, Fail} {
			assert.LessOrEqual(t, decided[d], 0.05, "%v at %v", d, allowed)
			assert.Greater(t, decided[d], 0.015, "%v at %v is needlessly cautious", d, allowed)
		}
	}
}

func TestSequentialCountsDownAndSticks(t *testing.T) {
	for allowed, clean := range map[float64]int{0.5: 6, 0.1: 36, 0.01: 371} {
		s := NewSequential(allowed, 0.95)
		assert.Equal(t, clean, s.More())
		for left := s.More(); left > 1; left-- {
			assert.Equal(t, Undecided, s.Add(false))
			assert.Equal(t, left-1, s.More())
		}
		assert.Equal(t, Pass, s.Add(false))
		for range 100 {
			assert.Equal(t, Pass, s.Add(true))
		}
		assert.Zero(t, s.More())
	}
}

func TestSequentialEdges(t *testing.T) {
	p100, invalid := NewSequential(0, 0.95), NewSequential(math.NaN(), 0.95)
	for range 1000 {
		assert.Equal(t, Undecided, p100.Add(false))
		assert.Equal(t, Undecided, invalid.Add(false))
	}
	assert.Zero(t, p100.More())
	assert.Zero(t, invalid.More())
	assert.Equal(t, Fail, p100.Add(true))

	level := NewSequential(0.5, 0.95)
	for i := range 1000 {
		assert.Equal(t, Undecided, level.Add(i%2 == 0))
	}
	assert.Zero(t, level.More())
}

func TestClusteredFalseAlarmsOverEveryOrder(t *testing.T) {
	const n = 16
	var orders, alarms [n + 1]float64
	past := make([]bool, n)
	for pattern := range uint(1 << n) {
		for i := range past {
			past[i] = pattern>>i&1 == 1
		}
		orders[bits.OnesCount(pattern)]++
		if Clustered(past) {
			alarms[bits.OnesCount(pattern)]++
		}
	}
	for k := range orders {
		assert.LessOrEqual(t, alarms[k]/orders[k], 0.01, "%d breaches", k)
	}
	assert.Positive(t, alarms[n/2])
}

func TestClustered(t *testing.T) {
	r := seed.Rand(1)
	for name, c := range map[string]struct {
		past func(i int) bool
		want bool
	}{
		"none":                 {func(int) bool { return false }, false},
		"all":                  {func(int) bool { return true }, false},
		"evenly spread":        {func(i int) bool { return i%10 == 0 }, false},
		"random":               {func(int) bool { return r.Float64() < 0.1 }, false},
		"one burst":            {func(i int) bool { return i >= 500 && i < 505 }, true},
		"pairs throughout":     {func(i int) bool { return i%20 < 2 }, true},
		"dense but not nearby": {func(i int) bool { return i >= 900 && i%4 == 0 }, true},
	} {
		past := make([]bool, 1000)
		for i := range past {
			past[i] = c.past(i)
		}
		assert.Equal(t, c.want, Clustered(past), name)
	}
	assert.False(t, Clustered(nil))
}

func BenchmarkTenMillion(b *testing.B) {
	const n = 10_000_000
	b.Run("Binomial", func(b *testing.B) {
		for b.Loop() {
			Binomial(n, n/10-500, 0.1, 0.95)
		}
	})
	b.Run("QuantileRanks", func(b *testing.B) {
		for b.Loop() {
			QuantileRanks(n, 90, 0.95)
		}
	})
}
