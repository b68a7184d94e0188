package measure

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/montanaflynn/stats"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// record makes a Result of replies whose tokens came at the given times, adding them in the given order.
func record(replies [][]time.Duration, order []int) *metrics.Result {
	var rec Recorder
	for _, id := range order {
		at := replies[id]
		rec.Add(&metrics.Request{ID: id, First: at[0], Done: at[len(at)-1], Events: len(at), OutputTokens: len(at)}, at)
	}
	r := new(metrics.Result)
	rec.Fill(r)
	return r
}

func randomReplies(rng *rand.Rand, n int) (replies [][]time.Duration, gaps []float64) {
	for range n {
		at := []time.Duration{time.Duration(rng.IntN(1e9))}
		for range 1 + rng.IntN(300) {
			gap := time.Duration(rng.ExpFloat64() * rng.ExpFloat64() * 2e7)
			at, gaps = append(at, at[len(at)-1]+gap), append(gaps, float64(gap))
		}
		replies = append(replies, at)
	}
	return replies, gaps
}

func TestITLIsWithinOnePercentAndNeverLow(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	replies, gaps := randomReplies(rng, 100)
	r := record(replies, rng.Perm(100))
	for _, q := range []float64{1, 25, 50, 75, 93.75, 100} {
		want, err := stats.PercentileNearestRank(gaps, q)
		require.NoError(t, err)
		got, err := ITL.P(q).Of(r)
		require.NoError(t, err)
		assert.GreaterOrEqual(t, got.X, want)
		assert.InEpsilon(t, want, got.X, 0.01)
		assert.Contains(t, gaps, got.X)
	}
	got, _ := ITL.Stat(Min).Of(r)
	assert.Equal(t, slices.Min(gaps), got.X)
}

func TestTheOrderOfFinishingDoesNotMatter(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	replies, _ := randomReplies(rng, 1500)
	whole := record(replies, rng.Perm(1500))
	assert.Equal(t, whole, record(replies, rng.Perm(1500)))
	assert.Equal(t, whole, Chain(whole))

	order := rng.Perm(1500)
	assert.Equal(t, whole, Overlay(record(replies, order[:400]), record(replies, order[400:])))
}

func TestAThinnedTimelineKeepsItsLongestSilence(t *testing.T) {
	at := make([]time.Duration, 100_000)
	for i := range at {
		at[i] = time.Duration(i)
		if i > 777 {
			at[i] += time.Second
		}
	}
	points := thin(at, 0)
	assert.LessOrEqual(t, len(points), timelinePoints+2*silencesKept+1)
	assert.Subset(t, points, []metrics.Point{{At: 0, Events: 1}, {At: 777, Events: 778}, {At: time.Second + 778, Events: 779}, {At: at[99_999], Events: 100_000}})
}

func TestChainAddsUpWindows(t *testing.T) {
	one := func(due time.Duration) *metrics.Result {
		return &metrics.Result{Requests: []metrics.Request{{Due: due, Sent: due, First: due + 1e8, Done: due + 1e9, Events: 5, OutputTokens: 5}}}
	}
	r := Chain(one(time.Minute), one(time.Hour))
	rate, _ := OutputTokensPerSec.Stat(Total).Of(r)
	ttft, _ := TTFT.Stat(Max).Of(r)
	assert.Equal(t, []float64{5, 1e8}, []float64{rate.X, ttft.X})
	assert.Equal(t, 1, r.Requests[1].ID)
}

func TestCloseFiguresAreWrittenApart(t *testing.T) {
	got, limit := Nanos.FormatApart(300_000_004, 300_000_000)
	assert.Equal(t, []string{"300.000004ms", "300ms"}, []string{got, limit})
	got, limit = Dollars.FormatApart(0.1+0.2+1e-16, 0.3)
	assert.Equal(t, []string{"$0.30", "$0.30"}, []string{got, limit})
}
