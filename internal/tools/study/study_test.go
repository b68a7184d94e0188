package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/seed"
)

// The quick study. It has few trials, so each bound allows three standard errors.
var quick = &study{seed: 3}

func assertAtMost(t *testing.T, share, bound float64, trials int, m model) {
	t.Helper()
	assert.LessOrEqual(t, share, bound+3*stdErr(bound, trials), "%+v", m)
}

func TestGatesTellIdenticalFromWorse(t *testing.T) {
	const trials = 30
	gates := []func(worse float64) model{
		func(worse float64) model { return pairedGate{q: 90, worse: worse, size: 100, first: 8, blocks: 128} },
	}
	for _, d := range chosen {
		gates = append(gates, d.model)
	}
	for _, gate := range gates {
		assertAtMost(t, 1-quick.run(gate(0), trials).pass, 1-mustPass, trials, gate(0))
		assertAtMost(t, 1-quick.run(gate(regression), trials).fail, 1-mustFail, trials, gate(regression))
	}
}

func TestIntervalsCoverOnSmallSamples(t *testing.T) {
	const trials = 1000
	for _, m := range []model{
		pairedGate{q: 90, size: 5, first: 40, blocks: 40},
		pairedGate{q: 90, size: 25, first: 8, blocks: 8, correlation: 0.9},
		baselineGate{q: 90, runs: 5, requests: 100},
	} {
		assertAtMost(t, 1-quick.run(m, trials).flagged, 1-infer.Level, trials, m)
	}
}

func TestNearMissesSeldomPass(t *testing.T) {
	const trials = 500
	for _, q := range percentiles {
		fixed := fixedRun{q: q, system: justMisses, requests: ceiling}
		got := quick.run(fixed, trials)
		assertAtMost(t, got.pass, 1-confidence, trials, fixed)
		assertAtMost(t, got.flagged, 0.01, trials, fixed)

		stopping := stoppingRun{q: q, system: justMisses, users: 200}
		assertAtMost(t, quick.run(stopping, trials).pass, 1-confidence, trials, stopping)
		stopping.byCompletion = true
		assert.Greater(t, quick.run(stopping, 50).pass, 0.9, "the order of completion passes a near miss")
	}
}

func TestStoppingSaves(t *testing.T) {
	for _, q := range percentiles {
		good := quick.run(stoppingRun{q: q, system: clearlyGood, users: thriftyUsers}, 100)
		poor := quick.run(stoppingRun{q: q, system: clearlyBad, users: thriftyUsers}, 100)
		assert.Greater(t, min(good.pass, poor.fail), 0.97)
		assert.Less(t, max(good.requests, poor.requests), ceiling/3.0)
		assert.Greater(t, min(good.requests, poor.requests), float64(thriftyUsers), "requests in flight count")
	}
}

func TestPooledIsThePercentileOfTheOtherBlocks(t *testing.T) {
	const blocks, size = 4, 25
	all := latencies(seed.Rand(1), blocks*size, 0)
	var s side
	for block := range slices.Chunk(all, size) {
		s.add(block, 90)
	}
	s.sort()
	for without := -1; without < blocks; without++ {
		rest := slices.Delete(slices.Clone(all), max(without, 0)*size, (without+1)*size)
		slices.Sort(rest)
		assert.InDelta(t, infer.QuantileRun(rest, 90).Value, s.pooled(90, without), 0)
	}
}

func TestTablesRepeat(t *testing.T) {
	s := &study{trials: 1, seed: 1}
	for _, build := range []func() table{s.confidence, s.stopping, s.savings, s.comparisons, s.growing, s.coverage} {
		assert.Equal(t, build().String(), build().String())
	}
}
