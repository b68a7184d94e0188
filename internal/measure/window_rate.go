package measure

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// A bend is a moment at which the total delivered jumps, or changes its slope.
type bend struct {
	at           time.Duration
	total, slope float64 // from that moment on
}

// deliveries gives the scope's total over time. Like a stage's, it includes what other stages' requests delivered.
func (sc *scope) deliveries(counts []progress) (bends []bend) {
	for i := range sc.result.Requests {
		q := &sc.result.Requests[i]
		if q.Failure != nil || !sc.covers(q.Part, sc.Stage) {
			continue
		}
		by := func(t time.Duration) (total float64) {
			for _, count := range counts {
				total += count(q, max(t, 1))
			}
			return total
		}
		// The reply came evenly between these moments, and may jump at each.
		moments := []time.Duration{streamStart(q), q.Done}
		if stalled(q) {
			moments = []time.Duration{q.First, q.SilenceAt, q.SilenceAt + q.Silence, q.Done}
		}
		var total, slope float64
		for i, at := range moments {
			next := bend{at: at, total: by(math.MaxInt64) - total, slope: -slope}
			slope = 0
			if i+1 < len(moments) {
				length := moments[i+1] - at
				from := by(at)
				if third := length / 3; third > 0 {
					slope = (by(at+2*third) - by(at+third)) / float64(third)
					from = by(at+third) - float64(slope*float64(third))
				}
				next.total, next.slope = from-total, next.slope+slope
				total = from + float64(slope*float64(length))
			}
			bends = append(bends, next)
		}
	}
	slices.SortStableFunc(bends, func(a, b bend) int { return cmp.Compare(a.at, b.at) })
	for i := 1; i < len(bends); i++ {
		bends[i].total += bends[i-1].totalAt(bends[i].at)
		bends[i].slope += bends[i-1].slope
	}
	return bends
}

func (b bend) totalAt(t time.Duration) float64 { return b.total + float64(b.slope*float64(t-b.at)) }

// worstRate goes by when tokens were delivered. By due time an open loop's rate would be the
// one offered, and would not dip while the server stood still. The scope has lasted some time.
func (sc *scope) worstRate(counts []progress) float64 {
	bends := sc.deliveries(counts)
	total := func(t time.Duration) float64 {
		if i := sort.Search(len(bends), func(i int) bool { return bends[i].at > t }); i > 0 && t > 0 {
			return bends[i-1].totalAt(t)
		}
		return 0
	}
	spans := sc.spans()
	if len(spans) == 0 {
		from, to := span(sc.result, sc.Stage)
		spans = []metrics.StageSpan{{From: from, To: to}}
	}
	worst := math.NaN()
	for _, s := range spans {
		d := min(sc.Window, s.To-s.From)
		try := func(from time.Duration) {
			if from < s.From || from+d > s.To {
				return
			}
			if x := (total(from+d) - total(from)) / d.Seconds(); math.IsNaN(worst) || sc.worse(x, worst) && math.Abs(x-worst) > 1e-9*worst {
				worst, sc.from, sc.to = x, from, from+d
			}
		}
		// The total is a straight line between bends, so an extreme has one of its ends at a bend, or just before.
		try(s.From)
		for _, b := range bends {
			for _, from := range [...]time.Duration{b.at, b.at - d, b.at - 1, b.at - d - 1} {
				try(from)
			}
		}
		try(s.To - d)
	}

	// The running total has gathered rounding, so the window is added up afresh.
	var sum float64
	for _, by := range counts {
		sum += sc.deliveredIn(by, []metrics.StageSpan{{From: sc.from, To: sc.to}})
	}
	return sum * 1e9 / float64(sc.to-sc.from)
}

// AtEdges reports whether a window begins before the run's first token, and whether it ends after its last request was due.
func AtEdges(r *metrics.Result, from, to time.Duration) (start, end bool) {
	start, end = true, true
	for i := range r.Requests {
		q := &r.Requests[i]
		start, end = start && from < streamStart(q), end && to > q.Due
	}
	return start, end
}
