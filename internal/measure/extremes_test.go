package measure

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/perftest/metrics"
)

const milli = time.Millisecond

// bounds gives a statistic of r at its best and at its worst.
func bounds(t *testing.T, r *metrics.Result, s Stat) (best, worst float64) {
	b, w := BestCase(r), WorstCase(r)
	low, err := s.Of(b)
	require.NoError(t, err)
	high, err := s.Of(w)
	require.NoError(t, err)
	return low.X, high.X
}

func percentile(m *Metric, q float64) Stat {
	s := m.Stat(Percentile)
	s.Q = q
	return s
}

// readLate is one reply with 1,000 gaps of 10ms, read by a process that stops for 50ms at each of the given times.
func readLate(pauses ...time.Duration) *metrics.Result {
	arrivals := make([]time.Duration, 1001)
	for i := range arrivals {
		arrivals[i] = time.Duration(i) * 10 * milli
		for _, from := range pauses {
			if arrivals[i] >= from && arrivals[i] < from+50*milli {
				arrivals[i] = from + 50*milli
			}
		}
	}
	r := &metrics.Result{Generator: metrics.Generator{Paused: time.Duration(len(pauses)) * 50 * milli, LongestPause: 50 * milli}}
	q := metrics.Request{First: arrivals[0], Done: arrivals[1000], Events: 1001, Doubt: min(r.Generator.Paused, 150*milli) + 10*milli}
	var rec Recorder
	rec.Add(&q, arrivals)
	rec.Fill(r)
	return r
}

func TestBunchedTokensLeaveTheTrueITLWithinBounds(t *testing.T) {
	var often []time.Duration
	for at := time.Duration(0); at < 10*time.Second; at += 60 * milli {
		often = append(often, at)
	}
	seen, err := percentile(ITL, 50).Of(readLate(often...))
	require.NoError(t, err)
	require.Zero(t, seen.X)
	for _, s := range []Stat{percentile(ITL, 10), percentile(ITL, 50), percentile(ITL, 99), ITL.Stat(Max), ITL.Stat(Mean)} {
		best, worst := bounds(t, readLate(often...), s)
		assert.LessOrEqual(t, best, float64(10*milli), s.Name())
		assert.GreaterOrEqual(t, worst, float64(10*milli), s.Name())
	}
}

func TestOnePauseCastsNoDoubtOnTheMedianITL(t *testing.T) {
	best, worst := bounds(t, readLate(time.Second), percentile(ITL, 50))
	assert.Equal(t, float64(10*milli), best)
	assert.Equal(t, float64(10*milli), worst)
}

func TestGapsShiftByRankOrByAmount(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var s Sketch
		gaps := make([]time.Duration, 1+rng.IntN(30))
		for i := range gaps {
			gaps[i] = time.Duration(rng.IntN(20)) // small enough for a bucket each
			s.put(gaps[i], 1)
		}
		slices.Sort(gaps)
		d := disturbance{gaps: 1 + rng.IntN(len(gaps)), each: time.Duration(rng.IntN(10))}
		var down, up Sketch
		down.Merge(d.shift(s.Gaps("", ""), -1))
		up.Merge(d.shift(s.Gaps("", ""), 1))
		for i, gap := range gaps {
			low, high := max(0, gap-d.each), gap+d.each
			if i >= d.gaps {
				low = max(low, gaps[i-d.gaps])
			}
			if i+d.gaps < len(gaps) {
				high = min(high, gaps[i+d.gaps])
			}
			require.Equal(t, [2]float64{float64(low), float64(high)}, [2]float64{down.at(i + 1), up.at(i + 1)})
		}
	}
}

func ttfts(r *metrics.Result) (all []time.Duration) {
	for _, q := range r.Requests {
		all = append(all, q.First-q.Due)
	}
	return all
}

func TestALateBurstExcusesTheRequestsBehindIt(t *testing.T) {
	r := &metrics.Result{Scenario: metrics.Scenario{Rate: 1}}
	for id, due := range []time.Duration{0, 100 * milli, 640 * milli, 2000 * milli} {
		r.Requests = append(r.Requests, metrics.Request{ID: id, Due: due, Sent: due, First: due + 200*milli, Done: due + 300*milli, Events: 2})
	}
	r.Requests[1].Sent += 90 * milli
	best := BestCase(r)
	assert.Equal(t, []time.Duration{200 * milli, 110 * milli, 160 * milli, 200 * milli}, ttfts(best))
}

func TestAUserThatWasHeldUpMightHaveQueued(t *testing.T) {
	r := &metrics.Result{Scenario: metrics.Scenario{Users: 2}}
	for id := range 4 {
		due := time.Duration(id/2) * time.Second
		r.Requests = append(r.Requests, metrics.Request{ID: id, Due: due, Sent: due, First: due + 20*milli, Done: due + time.Second, Events: 2})
	}
	r.Requests[1].Doubt = 400 * milli
	worst := WorstCase(r)
	assert.Equal(t, []time.Duration{20 * milli, 20 * milli, 20 * milli, 420 * milli}, ttfts(worst))
}

func TestOnlyATimeoutThatLatenessExplainsIsExcused(t *testing.T) {
	for _, c := range []struct {
		kind       metrics.FailureKind
		lag, doubt time.Duration
		errorRate  float64
	}{
		{metrics.FailureTimeout, 0, 700 * milli, 0},
		{metrics.FailureTimeout, time.Second, 0, 0},
		{metrics.FailureTimeout, 20 * milli, 30 * milli, 1},
		{metrics.FailureStatus, 0, 700 * milli, 1},
	} {
		r := &metrics.Result{
			Generator: metrics.Generator{LongestPause: c.doubt},
			Requests:  []metrics.Request{{Sent: c.lag, Done: time.Second, Doubt: c.doubt, Failure: &metrics.Failure{Kind: c.kind}}},
		}
		best, worst := bounds(t, r, ErrorRate.Stat(Total))
		assert.Equal(t, [2]float64{c.errorRate, 1}, [2]float64{best, worst}, c)
	}
}
