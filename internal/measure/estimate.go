package measure

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const batchCount = 10

// Batches are a run cut into consecutive pieces, whose spread shows how sure its figures are.
type Batches struct {
	whole *metrics.Result
	// byDue divides the requests. byTime divides the time in which the load was steady, for rates.
	byDue, byTime []*metrics.Result
}

// BatchesOf cuts up r.
func BatchesOf(r *metrics.Result) Batches {
	b := Batches{whole: r}
	// A closed loop's users move together, so a batch needs a request of each.
	count := min(batchCount, len(r.Requests)/max(2, r.Scenario.Users))
	if count < infer.MinBlocks {
		return b
	}
	requests := slices.SortedStableFunc(slices.Values(r.Requests), func(a, b metrics.Request) int { return cmp.Compare(a.Due, b.Due) })
	from := slices.MinFunc(requests, func(a, b metrics.Request) int { return cmp.Compare(a.Done, b.Done) }).Done
	width := (requests[len(requests)-1].Due - from) / time.Duration(count)
	for i := range count {
		piece := *r
		piece.Requests = requests[i*len(requests)/count : (i+1)*len(requests)/count]
		b.byDue = append(b.byDue, &piece)
		if start := from + time.Duration(i)*width; width > 0 {
			spell := *r
			spell.StageSpans = []metrics.StageSpan{{From: start, To: start + width}}
			b.byTime = append(b.byTime, &spell)
		}
	}
	return b
}

// Estimate reads s from the whole run. An extreme, ITL and the server's own metrics get no standard error.
func (b Batches) Estimate(s Stat) (e infer.Estimate, v Value, err error) {
	v, err = s.Of(b.whole)
	if err = cmp.Or(err, v.Partial); err != nil {
		return e, v, err
	}
	if need := s.MinSamples(); v.Samples < need {
		return e, v, fmt.Errorf("it needs %s", text.Count(need, "request"))
	}
	m := s.Metric
	switch {
	case m == ITL || m.Needs&Server != 0 || m.Needs&(Priced|Metered) != 0 && len(b.whole.Upstreams) > 0 || s.Kind == Max || s.Kind == Min:
		return infer.Estimate{Value: v.X}, v, nil
	case m.Rate() || m.Needs&Priced != 0 && b.whole.Target.Price.PerHour > 0:
		// These all move with the pace of finished requests. Input comes in lumps, so its own batches would be erratic.
		paces := valuesIn(b.byTime, RequestRate.Stat(Total))
		if m.Needs&Output != 0 {
			paces = valuesIn(b.byTime, OutputTokensPerSec.Stat(Total))
		}
		e = infer.Batched(v.X, paces)
		if pace := infer.MeanRun(paces).Value; pace > 0 {
			return infer.Estimate{Value: v.X, StdErr: v.X * e.StdErr / pace, DF: e.DF}, v, nil
		}
		return infer.Estimate{Value: v.X}, v, nil
	}
	// Batches may agree by luck, or be too small to hold a tail. Independent requests give a floor.
	e = infer.Batched(v.X, valuesIn(b.byDue, s))
	switch {
	case s.Kind == Percentile && v.Sorted != nil:
		e.StdErr = max(e.StdErr, infer.QuantileRun(v.Sorted, s.Q).StdErr)
		if lo, hi := infer.QuantileRanks(v.Samples, s.Q, (1+infer.Level)/2); lo < 1 || hi > v.Samples {
			e.DF = 0 // the true percentile may well lie beyond every request
		}
	case s.Kind == Mean && v.Sorted != nil:
		e.StdErr = max(e.StdErr, infer.MeanRun(v.Sorted).StdErr)
	case m == ErrorRate: // Agresti and Coull's, which is not 0 when nothing failed
		n := float64(v.Requests + 4)
		p := (v.X*float64(v.Requests) + 2) / n
		e.StdErr = max(e.StdErr, math.Sqrt(p*(1-p)/n))
	}
	return e, v, nil
}

// valuesIn has NaN for a piece in which s is undefined.
func valuesIn(pieces []*metrics.Result, s Stat) (values []float64) {
	for _, piece := range pieces {
		v, err := s.Of(piece)
		if err != nil {
			v.X = math.NaN()
		}
		values = append(values, v.X)
	}
	return values
}
