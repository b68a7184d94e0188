package judge

import (
	"math"
	"time"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// A steadiness tells whether an open loop has settled. Its first requests meet
// an empty server, and a queue that is still growing would breach later.
type steadiness struct {
	ttft, tpot trend
	lastDue    time.Duration
	busy       time.Duration
	n          int
}

func (s *steadiness) add(q *metrics.Request) {
	s.n, s.lastDue, s.busy = s.n+1, q.Due, s.busy+q.Done-q.Due
	wait, ok := q.TTFT()
	if !ok {
		wait, ok = q.E2E()
	}
	if ok {
		s.ttft.add(wait)
	}
	if tpot, ok := q.TPOT(); ok {
		s.tpot.add(tpot)
	}
}

// settled wants the load to have lasted two replies, and latency not to be rising.
func (s *steadiness) settled() bool {
	return s.n > 0 && s.lastDue >= 2*s.busy/time.Duration(s.n) && !s.ttft.rising() && !s.tpot.rising()
}

// A trend is a running correlation of values with their order.
type trend struct{ n, mean, sumYY, sumXY float64 }

func (t *trend) add(d time.Duration) {
	y := float64(d.Round(time.Microsecond))
	t.n++
	dy := y - t.mean
	t.mean += dy / t.n
	t.sumYY += float64(dy * (y - t.mean))
	t.sumXY += float64(t.n / 2 * (y - t.mean)) // x is n, and the mean of those before it n/2
}

// rising is lenient, as a false alarm only costs a few more requests.
func (t *trend) rising() bool {
	sumXX := t.n * (t.n*t.n - 1) / 12
	return t.sumXY > 0 && t.sumXY/math.Sqrt(sumXX*t.sumYY)*math.Sqrt(t.n-1) > 1.5
}
