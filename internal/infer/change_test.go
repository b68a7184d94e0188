package infer

import (
	"math"
	"slices"
	"testing"

	"github.com/montanaflynn/stats"
	"github.com/stretchr/testify/assert"
)

var (
	inf      = math.Inf(1)
	slower5  = Rule{Tolerance: 0.05, Relative: true}
	lower5   = Rule{Tolerance: 0.05, Relative: true, HigherIsBetter: true}
	plusFive = Rule{Tolerance: 5}
)

// pairedMeans compares the means of per-block values.
func pairedMeans(base, candidate []float64, rule Rule, looks int) Change {
	pool := func(values []float64, without int) float64 {
		if without >= 0 {
			values = slices.Delete(slices.Clone(values), without, without+1)
		}
		m, _ := stats.Mean(values)
		return m
	}
	return Paired(len(base),
		func(without int) (float64, float64) { return pool(base, without), pool(candidate, without) },
		func(i int) (float64, float64) { return base[i], candidate[i] }, rule, looks)
}

func repeat[T any](n int, values ...T) []T { return slices.Repeat(values, n) }

func TestWithoutNoiseEveryComparisonIsExact(t *testing.T) {
	for _, c := range []struct {
		name            string
		base, candidate float64
		rule            Rule
		want            Decision
	}{
		{"at the tolerance", 200e6, 210e6, slower5, Pass},
		{"at it, in fractions", 0.3, 0.315, slower5, Pass},
		{"a nanosecond beyond", 200e9, 210e9 + 1, slower5, Fail},
		{"at the difference", 0.7, 0.8, Rule{Tolerance: 0.1}, Pass},
		{"beyond the difference", 200e9, 200e9 + 6, plusFive, Fail},
		{"much better", 200, 1, slower5, Pass},
		{"speed at the tolerance", 0.7, 0.665, lower5, Pass},
		{"speed beyond", 40, 37.99, lower5, Fail},
		{"speed up", 40, 80, lower5, Pass},
		{"no tolerance, same", 0.1, 0.1, Rule{Relative: true}, Pass},
		{"no tolerance, worse", 200e6, 200e6 + 1, Rule{}, Fail},
		{"zero to zero", 0, 0, slower5, Pass},
		{"zero to some", 0, 0.01, slower5, Fail},
		{"some to zero", 0.01, 0, slower5, Pass},
		{"infinite candidate", 1, inf, slower5, Fail},
		{"infinite base", inf, 1, slower5, Undecided},
		{"both infinite", inf, inf, plusFive, Undecided},
		{"infinitely good", 1, inf, lower5, Undecided},
		{"NaN base", math.NaN(), 1, plusFive, Undecided},
		{"NaN candidate", 1, math.NaN(), plusFive, Undecided},
		{"speed falls to zero", 1, 0, Rule{Tolerance: 5, HigherIsBetter: true}, Fail},
		{"no speed on either side", 0, 0, lower5, Undecided},
		{"infinite tolerance", 1, 2, Rule{Tolerance: inf}, Undecided},
		{"negative tolerance", 2, 1, Rule{Tolerance: -1}, Undecided},
	} {
		assert.Equal(t, c.want, Exact(c.base, c.candidate, c.rule).Decision, "exact: "+c.name)
		assert.Equal(t, c.want, pairedMeans(repeat(6, c.base), repeat(6, c.candidate), c.rule, 3).Decision, "paired: "+c.name)
		assert.Equal(t, c.want, Baseline(repeat(MinRuns, Run{Value: c.base}), Run{Value: c.candidate}, c.rule).Decision, "baseline: "+c.name)
	}
}

func TestPairedAppliesTheRule(t *testing.T) {
	// Changes of by±noise over 4 blocks: a half-width of t(3) x noise / sqrt(3).
	for _, c := range []struct {
		by, noise float64
		want      Decision
	}{{4, 1.7, Pass}, {4, 1.8, Undecided}, {6, 1.7, Fail}, {6, 1.8, Undecided}, {-30, 10, Pass}} {
		base := []float64{100, 200, 300, 400}
		candidate := []float64{100 + c.by + c.noise, 200 + c.by - c.noise, 300 + c.by + c.noise, 400 + c.by - c.noise}
		got, half := pairedMeans(base, candidate, plusFive, 1), 5.84091*c.noise/math.Sqrt(3)
		assert.Equal(t, c.want, got.Decision, "%+v", c)
		assert.InDeltaSlice(t, []float64{250, 250 + c.by, c.by, c.by - half, c.by + half},
			[]float64{got.Base, got.Candidate, got.Estimate, got.Low, got.High}, 1e-4)

		mirror := pairedMeans(candidate, base, Rule{Tolerance: 5, HigherIsBetter: true}, 1)
		assert.Equal(t, c.want, mirror.Decision)
		assert.InDelta(t, got.High, mirror.High, 1e-9)

		// Five looks move the one-sided tail from 0.005 to 0.001.
		assert.InDelta(t, c.by+10.2145*c.noise/math.Sqrt(3), pairedMeans(base, candidate, plusFive, 5).High, 1e-3)
	}
}

func TestPairedForecast(t *testing.T) {
	at := func(pairs int) Change {
		return pairedMeans(repeat(pairs, 100.0, 100), repeat(pairs, 70.0, 132), slower5, 1)
	}
	got := at(10)
	assert.Equal(t, Undecided, got.Decision)
	assert.Equal(t, Pass, at(int(10*got.Factor)+1).Decision)
	assert.Equal(t, Undecided, at(int(8*got.Factor)).Decision)

	noTolerance := pairedMeans(repeat(2, 100.0, 100), repeat(2, 99.0, 101), Rule{}, 1)
	assert.Equal(t, Undecided, noTolerance.Decision)
	assert.Zero(t, noTolerance.Factor)
}

func TestPairedEdges(t *testing.T) {
	few := pairedMeans([]float64{1, 1}, []float64{1, 1}, slower5, 1)
	assert.Equal(t, Change{Base: 1, Candidate: 1, Low: -inf, High: inf, Factor: 2}, few)
	assert.Equal(t, Undecided, Paired(0, nil, nil, slower5, 1).Decision)

	oneError := pairedMeans(repeat(8, 0.0), append(repeat(7, 0.0), 0.01), slower5, 1)
	assert.Equal(t, Undecided, oneError.Decision, "one error is infinitely more than none, and still chance")

	steady := func(int) (float64, float64) { return 1, 1 }
	secondInfinite := func(i int) (float64, float64) {
		if i == 1 {
			return 1, inf
		}
		return 1, 1
	}
	assert.Equal(t, Pass, Paired(4, steady, secondInfinite, slower5, 1).Decision)
	assert.Equal(t, Undecided, Paired(4, secondInfinite, steady, slower5, 1).Decision)

	noisy := func(i int) (float64, float64) { return 1, 1 + float64(i+1)/10 }
	assert.Equal(t, Undecided, Paired(4, steady, noisy, slower5, 1).Decision, "either error widens the interval")
	assert.Equal(t, Undecided, Paired(4, noisy, steady, slower5, 1).Decision, "either error widens the interval")
}

func TestLooks(t *testing.T) {
	assert.Equal(t, []int{8, 16, 32, 64}, Looks(8, 64))
	assert.Equal(t, []int{6, 12, 20}, Looks(5, 21))
	assert.Equal(t, []int{4, 8}, Looks(0, 8))
	assert.Equal(t, []int{10}, Looks(10, 0))
	assert.Equal(t, []int{4}, Looks(5, 5))
	assert.Empty(t, Looks(1, 1))
	assert.Len(t, Looks(4, math.MaxInt), 62)
}

func TestBaselineInterval(t *testing.T) {
	stored := []Run{{99, 0.5}, {100, 0.5}, {101, 0.5}}
	const t2 = 9.92484
	for name, c := range map[string]struct {
		stored   []Run
		current  Run
		variance float64
	}{
		"spread of the runs":      {stored, Run{102, 0.5}, 4.0 / 3},
		"a noisier new run":       {stored, Run{102, 1.5}, 4.0/3 + 2},
		"a quieter new run":       {stored, Run{102, 0}, 4.0 / 3},
		"runs that agree by luck": {repeat(3, Run{100, 2}), Run{102, 2}, 16.0 / 3},
	} {
		got, half := Baseline(c.stored, c.current, plusFive), t2*math.Sqrt(c.variance)
		assert.InDeltaSlice(t, []float64{100, 2, 2 - half, 2 + half}, []float64{got.Base, got.Estimate, got.Low, got.High}, 1e-4, name)
	}
}

func TestBaselineRemedies(t *testing.T) {
	few := Baseline(repeat(MinRuns-1, Run{Value: 1}), Run{Value: 1}, slower5)
	assert.Equal(t, Change{Base: 1, Candidate: 1, Low: -inf, High: inf, Runs: MinRuns}, few)
	assert.Equal(t, Undecided, Baseline(nil, Run{Value: 1}, slower5).Decision)

	// 3.25 x 6 x sqrt(1.1) is 20.45, against a margin of 10.
	sampling := Baseline(repeat(MaxRuns, Run{100, 6}), Run{100, 6}, plusFive)
	assert.InDelta(t, 4.2, sampling.Factor, 1e-9)
	assert.False(t, sampling.BetweenRuns)

	drift := Baseline(repeat(5, Run{90, 1}, Run{110, 1}), Run{100, 1}, slower5)
	assert.True(t, drift.BetweenRuns)
	assert.Zero(t, drift.Factor)
	assert.Zero(t, drift.Runs)

	// A deviation of 2 gives half-widths of 22.9, 13.1, 10.1 and 8.7 from 3 to 6 runs.
	short := Baseline([]Run{{Value: 98}, {Value: 100}, {Value: 102}}, Run{Value: 100}, plusFive)
	assert.Equal(t, 6, short.Runs)
	assert.False(t, short.BetweenRuns)

	for _, se := range []float64{inf, math.NaN()} {
		assert.Equal(t, Undecided, Baseline(repeat(5, Run{Value: 1}), Run{1, se}, slower5).Decision)
		assert.Equal(t, Undecided, Baseline(repeat(5, Run{1, se}), Run{Value: 1}, slower5).Decision)
	}
}

func TestRuns(t *testing.T) {
	uniform := make([]float64, 10_000)
	for i := range uniform {
		uniform[i] = float64(i+1) / 10_000
	}
	p90 := QuantileRun(uniform, 90)
	assert.InDeltaSlice(t, []float64{0.9, 0.003}, []float64{p90.Value, p90.StdErr}, 1e-12)
	assert.Equal(t, Run{1, 0}, QuantileRun(uniform, 100))
	assert.Equal(t, Run{7, 0}, QuantileRun([]float64{7}, 50))
	assert.Equal(t, Run{1, inf}, QuantileRun(append(repeat(9, 1.0), inf), 90))
	assert.True(t, math.IsNaN(QuantileRun(nil, 50).Value))

	assert.Equal(t, Run{2, 1}, MeanRun([]float64{1, 3}))
	assert.Equal(t, Run{0.1, 0}, MeanRun(repeat(7, 0.1)))
	assert.Equal(t, Run{inf, 0}, MeanRun([]float64{inf, 3}))
	assert.True(t, math.IsNaN(MeanRun(nil).Value))
}
