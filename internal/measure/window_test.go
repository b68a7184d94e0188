package measure

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// scattered has n requests that are due at whole seconds, some together and with some long gaps.
func scattered(rng *rand.Rand, n int) *metrics.Result {
	r := &metrics.Result{Virtual: true}
	var due time.Duration
	for id := range n {
		due += time.Second * time.Duration([]int{0, 0, 1, 1, 1, 2, 30}[rng.IntN(7)])
		first := due + time.Duration(1+rng.IntN(4))*time.Second
		q := metrics.Request{ID: id, Due: due, First: first, Done: first + time.Duration(rng.IntN(9))*time.Second, Events: 2, OutputTokens: 2 + rng.IntN(50), InputTokens: 10}
		q.CachedTokens = rng.IntN(11)
		if rng.IntN(40) == 0 {
			q.Failure = &metrics.Failure{Kind: metrics.FailureStatus}
		}
		r.Requests = append(r.Requests, q)
	}
	rng.Shuffle(n, func(i, j int) { r.Requests[i], r.Requests[j] = r.Requests[j], r.Requests[i] })
	return r
}

// slide tries a window at every half second, and widens it a second at a time: onward, or at the run's end backward.
func slide(r *metrics.Result, s Stat, d time.Duration) (worst float64) {
	counts := func(q metrics.Request) bool {
		return q.Failure == nil || s.Kind != Mean && s.Kind != TokenMean && !s.Metric.TwoSided
	}
	var dues []time.Duration
	for _, q := range r.Requests {
		if counts(q) {
			dues = append(dues, q.Due)
		}
	}
	first, last := slices.Min(dues), slices.Max(dues)
	worst = math.NaN()
	for start, to := first, first; to <= last; start += time.Second / 2 {
		from := start
		for to = from + d; ; {
			v, err := s.Of(DueBetween(r, from, to))
			if err == nil && v.Samples >= s.MinSamples() {
				if math.IsNaN(worst) || s.worse(v.X, worst) {
					worst = v.X
				}
				break
			}
			if to <= last {
				to += time.Second
			} else {
				from -= time.Second
			}
		}
	}
	return worst
}

func TestWorstWindowIsThatOfEveryPlacement(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	reversed := TTFT.P(75)
	reversed.Reversed = true
	good := Goodput.Stat(Total)
	good.Limits = []Limit{{TTFT, 2e9}}
	for trial := range 12 {
		r, d := scattered(rng, 15+rng.IntN(40)), time.Duration(1+rng.IntN(40))*time.Second
		for _, s := range []Stat{
			E2E.P(50), E2E.P(90), E2E.Stat(Max), E2E.Stat(Min), E2E.Stat(Mean), TPOT.Stat(TokenMean), RequestThroughput.P(10),
			OutputTokens.Stat(Mean), ErrorRate.Stat(Total), CachedShare.Stat(Total), good, reversed,
		} {
			got, err := s.WorstWindow(d).Of(r)
			require.NoError(t, err)
			assert.Equal(t, slide(r, s, d), got.X, "trial %d: %s in %v", trial, s.Name(), d)

			again, err := s.Of(DueBetween(r, got.From, got.To))
			require.NoError(t, err)
			assert.Equal(t, got.X, again.X, "the window that is named has that value")
			assert.GreaterOrEqual(t, got.Samples, s.MinSamples())
		}
	}
}

func TestARatesWorstWindowGoesByDelivery(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for trial := range 8 {
		r, d := scattered(rng, 60), time.Duration(20+rng.IntN(60))*time.Second
		from, to := Span(r)
		for _, m := range []*Metric{OutputTokensPerSec, InputTokensPerSec, RequestRate} {
			lowest := math.Inf(1)
			for second := from; second+d <= to; second += time.Second {
				for _, start := range []time.Duration{max(from, second-1), second} {
					spell := *r
					spell.StageSpans = []metrics.StageSpan{{From: start, To: start + d}}
					v, err := m.Stat(Total).Of(&spell)
					require.NoError(t, err)
					lowest = min(lowest, v.X)
				}
			}
			got, err := m.Stat(Total).WorstWindow(d).Of(r)
			require.NoError(t, err)
			assert.InDelta(t, lowest, got.X, 1e-6, "trial %d: %s", trial, m.Name)
			assert.Equal(t, d, got.To-got.From)
		}
	}
}

func TestAWindowIsPartOfTheName(t *testing.T) {
	s := TTFT.P(90)
	s.Stage = "peak"
	for d, want := range map[time.Duration]string{time.Minute: "1m", 90 * time.Second: "1m30s", time.Hour: "1h", 10 * time.Second: "10s", 70 * time.Minute: "1h10m"} {
		assert.Equal(t, "TTFT p90 in peak, worst "+want, s.WorstWindow(d).Name())
	}
}

// BenchmarkWorstWindow reports its time as a ratio to the plain percentile, which is one sort.
func BenchmarkWorstWindow(b *testing.B) {
	for _, n := range []int{10_000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			rng, r := rand.New(rand.NewPCG(1, 1)), new(metrics.Result)
			for id := range n {
				due := time.Duration(id) * 10 * time.Millisecond
				first := due + time.Duration(rng.IntN(1e9))
				r.Requests = append(r.Requests, metrics.Request{ID: id, Due: due, First: first, Done: first, Events: 1})
			}
			var took [2]time.Duration
			for b.Loop() {
				for i, s := range []Stat{TTFT.P(90), TTFT.P(90).WorstWindow(time.Minute)} {
					began := time.Now()
					_, err := s.Of(r)
					took[i] += time.Since(began)
					require.NoError(b, err)
				}
			}
			b.ReportMetric(float64(took[1])/float64(took[0]), "x-plain")
		})
	}
}
