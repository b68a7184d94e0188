package load

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/montanaflynn/stats"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/perftest/metrics"
)

const (
	ms  = time.Millisecond
	sec = time.Second
)

func staged(segments ...Segment) Shape { return Shape{Staged: true, Segments: segments} }

func TestEvenArrivals(t *testing.T) {
	for name, c := range map[string]struct {
		shape Shape
		want  []time.Duration
	}{
		"steady":    {staged(Segment{Kind: Even, From: 3, To: 3, Duration: sec}), []time.Duration{0, 333333333, 666666667}},
		"ramp up":   {staged(Segment{Kind: Even, To: 4, Duration: 2 * sec}), []time.Duration{0, sec, 1414213562, 1732050808}},
		"ramp down": {staged(Segment{Kind: Even, From: 4, Duration: 2 * sec}), []time.Duration{0, 267949192, 585786438, sec}},
		"a pause": {
			staged(Segment{Kind: Even, From: 1, To: 1, Duration: sec}, Segment{Kind: Even, Duration: sec}, Segment{Kind: Even, From: 2, To: 2, Duration: sec}),
			[]time.Duration{0, 2 * sec, 2500 * ms},
		},
	} {
		assert.Equal(t, c.want, slices.Collect(c.shape.Arrivals(0)), name)
	}
}

func TestRandomGapsHaveTheirMeanAndSpread(t *testing.T) {
	for _, seg := range []Segment{{Kind: Poisson, CV: 1}, {Kind: Gamma, CV: 0.5}, {Kind: Gamma, CV: 3}} {
		seg.From, seg.To, seg.Duration = 10, 10, 10_000*sec
		times := slices.Collect(staged(seg).Arrivals(1))
		var gaps []float64
		for i := 1; i < len(times); i++ {
			gaps = append(gaps, (times[i] - times[i-1]).Seconds())
		}
		mean, _ := stats.Mean(gaps)
		sd, _ := stats.StandardDeviation(gaps)
		assert.InEpsilon(t, 0.1, mean, 0.03, seg)
		assert.InEpsilon(t, seg.CV, sd/mean, 0.03, seg)
	}
}

// Stored baselines rest on these.
func TestSchedulesDoNotChange(t *testing.T) {
	assert.Equal(t, []time.Duration{49421000, 187442000, 207209000}, slices.Collect(staged(Segment{Kind: Poisson, From: 4, To: 4, Duration: 300 * ms}).Arrivals(1)))
}

func randomShape(rng *rand.Rand, closed bool) Shape {
	s := staged()
	for range 1 + rng.IntN(4) {
		seg := Segment{Kind: Even + Kind(rng.IntN(3)), CV: 0.3 + 2*rng.Float64(), From: float64(rng.IntN(30)), To: float64(1 + rng.IntN(30))}
		seg.Duration = time.Duration(1+rng.IntN(3000)) * ms
		if closed {
			seg.Kind = Closed
		}
		s.Segments = append(s.Segments, seg)
	}
	return s
}

func TestArrivalsArePureOrderedAndInsideTheStages(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		s, key := randomShape(rng, false), rng.Uint64()
		require.NoError(t, s.Validate(0, 0))
		times := slices.Collect(s.Arrivals(key))
		require.Equal(t, times, slices.Collect(s.Arrivals(key)))
		require.True(t, slices.IsSorted(times), s)

		var start time.Duration
		for _, seg := range s.Segments {
			n, _ := slices.BinarySearch(times, start+seg.Duration)
			if expected := (seg.From + seg.To) / 2 * seg.Duration.Seconds(); seg.Kind == Even {
				require.InDelta(t, expected, n, 1, s)
			} else if n > 5 {
				require.NotEqual(t, times, slices.Collect(s.Arrivals(key+1)))
			}
			require.True(t, n == 0 || times[0] >= start, s)
			start, times = start+seg.Duration, times[n:]
		}
		require.Empty(t, times, s)
	}
}

func TestActiveUsersFollowTheLevel(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		s := randomShape(rng, true)
		var start time.Duration
		for _, seg := range s.Segments {
			into := time.Duration(rng.Int64N(int64(seg.Duration)))
			active := 0
			for u := range 40 {
				if at, ok := s.NextActive(u, start+into); ok && at == start+into {
					active++
				}
			}
			require.EqualValues(t, math.Ceil(seg.From+(seg.To-seg.From)*float64(into)/float64(seg.Duration)), active, s)
			start += seg.Duration
		}
		_, ok := s.NextActive(0, start)
		require.False(t, ok)
	}
}

// A script is a conversation whose every reply takes 70ms.
type script struct {
	turns int
	sent  func(metrics.Request)
}

func (s script) Turns() int    { return s.turns }
func (s script) Prepare() bool { return true }
func (s script) Send(q metrics.Request, _ time.Time) bool {
	s.sent(q)
	time.Sleep(70 * ms)
	return true
}

func sendAll(t *testing.T, p Plan, sent map[int]metrics.Request) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		p.Begin = time.Now
		p.Open = func(index int) Conversation {
			return script{1 + index%3, func(q metrics.Request) {
				mu.Lock()
				defer mu.Unlock()
				assert.NotContains(t, sent, q.ID)
				q.AskedInput = index
				sent[q.ID] = q
			}}
		}
		assert.NoError(t, p.Run(context.Background()))
	})
}

func TestShardsTogetherSendTheWholeSchedule(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for i := range 20 {
		p := Plan{Shape: randomShape(rng, i%2 == 0), Seed: rng.Uint64(), Duration: 2 * sec}
		p.Shape.ThinkMax = 500 * ms
		whole, shared := map[int]metrics.Request{}, map[int]metrics.Request{}
		sendAll(t, p, whole)
		for p.Shards = 2 + rng.IntN(3); p.Shard < p.Shards; p.Shard++ {
			sendAll(t, p, shared)
		}
		require.Equal(t, whole, shared)
	}
}

func TestUsersStartApartOnTheRealClock(t *testing.T) {
	p := Plan{Shape: Shape{Segments: []Segment{{Kind: Closed, From: 3, To: 3}}}, Requests: 3}
	sent := map[int]metrics.Request{}
	sendAll(t, p, sent)
	assert.Equal(t, 500*time.Microsecond, sent[2].Due)
	assert.Equal(t, 3, p.Connections())

	_, offset := p.stagger(9999, 10_000)
	assert.Less(t, offset, sec)
	p.Shape.Burst = true
	_, offset = p.stagger(2, 3)
	assert.Zero(t, offset)
}

func TestPausesCastDoubtOnlyOnTheRequestsThatMetThem(t *testing.T) {
	r := &metrics.Result{Requests: []metrics.Request{{Sent: 0, Done: 90 * ms}, {Sent: 50 * ms, Done: 110 * ms}, {Sent: 0, Done: sec}, {Sent: 400 * ms, Done: sec}}}
	Pauses{{100 * ms, 130 * ms}, {300 * ms, 320 * ms}}.Attribute(r)
	assert.Equal(t, metrics.Generator{Paused: 50 * ms, LongestPause: 30 * ms}, r.Generator)
	for i, want := range []time.Duration{0, 40 * ms, 60 * ms, 0} {
		assert.Equal(t, want, r.Requests[i].Doubt, i)
	}
}

// A talk is a conversation of two turns that take a second each.
type talk struct{ record func(metrics.Request) }

func (talk) Turns() int    { return 2 }
func (talk) Prepare() bool { return true }
func (c talk) Send(q metrics.Request, epoch time.Time) bool {
	q.Sent = time.Since(epoch)
	time.Sleep(sec)
	c.record(q)
	return true
}

func TestALaterTurnsWaitForASlotIsNotSendLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		waits := make([]time.Duration, 4)
		shape := Steady(Even, 2, 0)
		shape.Cap, shape.ThinkMin, shape.ThinkMax = 1, 100*ms, 100*ms
		require.NoError(t, Plan{Shape: shape, Requests: 4, Virtual: true, Begin: time.Now, Open: func(int) Conversation {
			return talk{func(q metrics.Request) {
				waits[q.ID] = q.CapWait
				assert.Zero(t, q.SendLag(), q.ID)
			}}
		}}.Run(t.Context()))
		assert.Equal(t, []time.Duration{0, 900 * ms, 500 * ms, 900 * ms}, waits)
	})
}
