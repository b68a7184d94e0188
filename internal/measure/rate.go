package measure

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// A progress is how much of something a successful request had delivered by time t.
type progress func(q *metrics.Request, t time.Duration) float64

// streamStart is when the server had read the prompt, as far as the client can tell.
func streamStart(q *metrics.Request) time.Duration {
	if q.Events > 0 {
		return q.First
	}
	return q.Done
}

// reached ignores the nanoseconds by which simulated users are set apart.
func reached(moment, t time.Duration) bool { return t > 0 && moment.Truncate(time.Microsecond) <= t }

// shareBy takes a reply to have come evenly but for its longest stall, so that a rate does not jump when a reply ends just across a boundary.
func shareBy(q *metrics.Request, t time.Duration) float64 {
	first := streamStart(q)
	switch {
	case reached(q.Done, t):
		return 1
	case first >= t:
		return 0
	}
	between := func(from, to time.Duration) float64 { return min(1, max(0, float64(t-from)/float64(max(1, to-from)))) }
	if !stalled(q) {
		return between(first, q.Done)
	}
	before := float64(q.SilenceAfter) / float64(q.Events)
	return float64(before*between(first, q.SilenceAt)) + float64((1-before)*between(q.SilenceAt+q.Silence, q.Done))
}

// stalled reports whether q's longest silence was far over its usual gap.
func stalled(q *metrics.Request) bool {
	return q.Events > 1 && q.Silence > 2*(q.Done-q.First)/time.Duration(q.Events-1)
}

func finishedBy(q *metrics.Request, t time.Duration) float64 {
	if q.Cancelled {
		return 0
	}
	return shareBy(q, t)
}

func inputBy(q *metrics.Request, t time.Duration) float64 {
	if !reached(streamStart(q), t) {
		return 0
	}
	return float64(q.InputTokens)
}

func outputBy(q *metrics.Request, t time.Duration) float64 {
	return float64(float64(q.OutputTokens) * shareBy(q, t))
}

// spans are the times of the scope's stage. There are none for a whole run, or in a result of an older version.
func (sc *scope) spans() []metrics.StageSpan {
	return slices.DeleteFunc(slices.Clone(sc.result.StageSpans), func(s metrics.StageSpan) bool { return s.Name != sc.Stage })
}

// window is the time that a rate is taken over. It ignores the part, so that the parts' rates add up to the whole.
func (sc *scope) window() (w time.Duration, err error) {
	for _, s := range sc.spans() {
		w += s.To - s.From
	}
	if w == 0 {
		from, to := span(sc.result, sc.Stage)
		w = to - from
	}
	if w <= 0 {
		return 0, errors.New("undefined: the run took no time, so it has no rate; give the server a TTFT or TPOT")
	}
	return w, nil
}

// delivered is the total within the window. In a stage that includes what earlier stages' requests delivered
// during it, and leaves out what its own delivered later: an overloaded stage must not get credit for its backlog.
func (sc *scope) delivered(by progress) float64 {
	spans := sc.spans()
	if len(spans) == 0 {
		return sc.sum(func(q *metrics.Request) int { return int(by(q, math.MaxInt64)) })
	}
	return sc.deliveredIn(by, spans)
}

func (sc *scope) deliveredIn(by progress, spans []metrics.StageSpan) (total float64) {
	for i := range sc.result.Requests {
		if q := &sc.result.Requests[i]; q.Failure == nil && sc.covers(q.Part, sc.Stage) {
			for _, s := range spans {
				total += by(q, s.To) - by(q, s.From)
			}
		}
	}
	return total
}

func perSecond(counts ...progress) func(*scope) (float64, error) {
	return func(sc *scope) (float64, error) {
		w, err := sc.window()
		if err != nil {
			return 0, err
		}
		if sc.Windowed {
			return sc.worstRate(counts), nil
		}
		var total float64
		for _, by := range counts {
			total += sc.delivered(by)
		}
		return total * 1e9 / float64(w), nil
	}
}
