package measure

import (
	"math"
	"math/bits"
	"time"

	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A Sketch gathers the gaps between token events. Each doubling has 128 buckets,
// so a percentile is high by less than 0.8%, and never low. The zero Sketch is empty.
type Sketch struct {
	buckets         []metrics.Bucket
	count           int
	shortest, total time.Duration
}

func bucketOf(gap time.Duration) int {
	shift := max(0, bits.Len64(uint64(gap))-8)
	return shift<<7 + int(gap>>shift)
}

func (s *Sketch) put(gap time.Duration, count int) {
	gap = max(gap, 0)
	i := bucketOf(gap)
	if i >= len(s.buckets) {
		s.buckets = append(s.buckets, make([]metrics.Bucket, i+1-len(s.buckets))...)
	}
	b := &s.buckets[i]
	b.Longest, b.Count = max(b.Longest, gap), b.Count+count
	if s.count == 0 || gap < s.shortest {
		s.shortest = gap
	}
	s.count += count
}

// Add records the gaps between one reply's token events.
func (s *Sketch) Add(arrivals []time.Duration) {
	for i := 1; i < len(arrivals); i++ {
		s.put(arrivals[i]-arrivals[i-1], 1)
		s.total += arrivals[i] - arrivals[i-1]
	}
}

// Merge adds a stored histogram.
func (s *Sketch) Merge(g metrics.Gaps) {
	for _, b := range g.Buckets {
		s.put(b.Longest, b.Count)
	}
	if len(g.Buckets) > 0 {
		s.shortest, s.total = min(s.shortest, g.Shortest), s.total+g.Total
	}
}

// Gaps returns the histogram to store.
func (s *Sketch) Gaps(part, stage string) metrics.Gaps {
	g := metrics.Gaps{Part: part, Stage: stage, Shortest: s.shortest, Total: s.total}
	for _, b := range s.buckets {
		if b.Count > 0 {
			g.Buckets = append(g.Buckets, b)
		}
	}
	return g
}

func (s *Sketch) at(rank int) float64 {
	for _, b := range s.buckets {
		rank -= b.Count
		if rank <= 0 {
			return float64(b.Longest)
		}
	}
	return math.Inf(1)
}

func (sc *scope) gapStat(v *Value) error {
	var s Sketch
	for _, g := range sc.result.Gaps {
		if sc.covers(g.Part, g.Stage) {
			s.Merge(g)
		}
	}
	var failed, withGaps int
	for _, q := range sc.requests {
		switch {
		case q.Failure != nil:
			failed++
		case q.Events > 1:
			withGaps++
		default:
			v.Undefined++
		}
	}
	// A failed request stands for as many endless gaps as a reply has on average,
	// so that failures take the same share of ITL as of every other metric.
	v.Samples = s.count
	if sc.Kind != Mean {
		v.Samples += max(failed, failed*s.count/max(1, withGaps))
	}
	switch {
	case v.Samples == 0:
		return sc.undefined(v.Undefined)
	case sc.Kind == Mean:
		v.X = float64(s.total) / float64(s.count)
	case sc.Kind == Min && s.count > 0:
		v.X = float64(s.shortest)
	case sc.Kind == Percentile:
		v.X = s.at(infer.Rank(sc.Q, v.Samples))
	default:
		v.X = s.at(v.Samples)
	}
	return nil
}

// TokensPerEvent is how many tokens a streamed event carried on average, or 0 if none is known.
func TokensPerEvent(r *metrics.Result) float64 {
	var tokens, events int
	for i := range r.Requests {
		if q := &r.Requests[i]; q.Failure == nil && q.Events > 0 && !q.OutputEstimated && !Overcounted(q) {
			tokens, events = tokens+q.OutputTokens-q.HiddenTokens, events+q.Events
		}
	}
	return float64(tokens) / float64(max(1, events))
}
