package measure

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// oneUser is a closed loop of 400 requests, each of which keeps 80% of the previous one's slowness.
func oneUser(rng *rand.Rand, scale float64) *metrics.Result {
	r := &metrics.Result{Scenario: metrics.Scenario{Users: 1}}
	var due time.Duration
	slow := rng.NormFloat64()
	for id := range 400 {
		slow = 0.8*slow + 0.6*rng.NormFloat64()
		ttft := time.Duration(scale * 1e8 * math.Exp(0.2*slow))
		r.Requests = append(r.Requests, metrics.Request{ID: id, Due: due, Sent: due, First: due + ttft, Done: due + 2*ttft, Events: 5, OutputTokens: 5, InputTokens: 9})
		due += 2 * ttft
	}
	return r
}

func TestIntervalsHoldForRequestsThatAreNotIndependent(t *testing.T) {
	const trials = 200
	rng := rand.New(rand.NewPCG(7, 8))
	stats := []Stat{TTFT.Stat(Mean), TTFT.P(50), TTFT.P(90), OutputTokensPerSec.Stat(Total), InputTokensPerSec.Stat(Total)}
	missed, found := make([]int, len(stats)), make([]int, len(stats))
	for range trials {
		a, b := BatchesOf(oneUser(rng, 1)), BatchesOf(oneUser(rng, 1.3))
		for i, s := range stats {
			x, _, errA := a.Estimate(s)
			y, _, errB := b.Estimate(s)
			require.NoError(t, errA)
			require.NoError(t, errB)
			c, truth := infer.Unpaired(x, y, true), 0.3
			if s.Metric.Rate() {
				truth = 1/1.3 - 1
			}
			if truth < c.Low || truth > c.High {
				missed[i]++
			}
			if c.Low > 0 || c.High < 0 {
				found[i]++
			}
		}
	}
	for i, s := range stats {
		t.Logf("%s: the interval missed the truth in %d of %d, and excluded zero in %d", s.Name(), missed[i], trials, found[i])
		assert.LessOrEqual(t, missed[i], trials/20, s.Name())
		assert.GreaterOrEqual(t, found[i], trials*9/10, s.Name())
	}
}

func TestTooFewRequestsGiveNoInterval(t *testing.T) {
	r := oneUser(rand.New(rand.NewPCG(1, 1)), 1)
	r.Scenario.Users = 200
	e, _, err := BatchesOf(r).Estimate(TTFT.P(50))
	require.NoError(t, err)
	assert.Zero(t, e.DF, "two requests a user")
	assert.True(t, math.IsInf(infer.Unpaired(e, e, true).High, 1))

	three := infer.Repeated([]infer.Estimate{{Value: 9}, {Value: 10}, {Value: 11}})
	assert.InDelta(t, 1/math.Sqrt(3), three.StdErr, 1e-12)
	assert.InDelta(t, 4.604*math.Sqrt(2.0/3), infer.Unpaired(three, three, false).High, 1e-3, "Student's t for 4 degrees of freedom")
}
