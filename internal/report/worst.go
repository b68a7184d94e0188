package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const worstShown = 3

// A breach is a failed SLO, with the requests that it looked at.
type breach struct {
	metrics.Verdict
	stat   measure.Stat
	result *metrics.Result
}

func breaches(r *metrics.Result) (all []breach) {
	for _, v := range r.Verdicts {
		m := measure.Named(v.Metric)
		if m == measure.ITL {
			m = measure.Stall
		}
		if v.Status == metrics.Fail && m != nil {
			all = append(all, breach{v, measure.Stat{Metric: m, Part: v.Part, Stage: v.Stage, Windowed: v.To > v.From}, measure.DueBetween(r, v.From, v.To)})
		}
	}
	return all
}

// past reports whether a request's value is on the bad side of the limit.
func (b breach) past(x float64) bool {
	return x != b.Limit && x > b.Limit != b.stat.Metric.HigherIsBetter
}

// worstRequests lists the requests that did most to fail each SLO.
func worstRequests(r *metrics.Result) (lines []string) {
	for _, b := range breaches(r) {
		for _, q := range b.worst() {
			if line := fmt.Sprintf("request %d, %s", q.ID, describeSlow(b.stat.Metric, q)); !slices.Contains(lines, line) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// worstOnService lists the requests whose calls tell most: of each failed SLO, and then one that failed.
func worstOnService(r *metrics.Result) (worst []*metrics.Request) {
	if !measure.HasTies(r) {
		return nil
	}
	for _, b := range breaches(r) {
		worst = append(worst, b.worst()...)
	}
	if i := slices.IndexFunc(r.Requests, func(q metrics.Request) bool { return q.Failure != nil && !measure.Interrupted(&q) }); i >= 0 && judge.Has(r, metrics.Fail) {
		worst = append(worst, &r.Requests[i])
	}
	return worst
}

// worst gives the worst few of the requests that are past the limit.
func (b breach) worst() (past []*metrics.Request) {
	m := b.stat.Metric
	if m.Request == nil || m == measure.InputTokens || m == measure.OutputTokens {
		return nil
	}
	value := func(q *metrics.Request) float64 {
		x, _ := m.Request(q)
		return math.Abs(x - b.Limit)
	}
	for i := range b.result.Requests {
		q := &b.result.Requests[i]
		if x, ok := m.Request(q); ok && b.stat.Covers(q) && b.past(x) {
			past = append(past, q)
		}
	}
	slices.SortStableFunc(past, func(a, b *metrics.Request) int { return cmp.Compare(value(b), value(a)) })
	return past[:min(len(past), worstShown)]
}

func describeSlow(m *measure.Metric, q *metrics.Request) string {
	if m == measure.Stall {
		what := "token"
		if q.Events < (q.OutputTokens-q.HiddenTokens)*9/10 {
			what = "event"
		}
		return fmt.Sprintf("silent for %s after %s %d (%s in)", text.Duration(q.Silence), what, q.SilenceAfter, text.Duration(q.SilenceAt-q.Due))
	}
	x, _ := m.Request(q)
	return fmt.Sprintf("%s %s (%d tokens in, %d out)", m.Name, m.Unit.Format(x), q.InputTokens, q.OutputTokens)
}

// firstFailures lists the first request to fail in each of the first few ways.
func firstFailures(r *metrics.Result) (lines []string) {
	var seen []string
	for i := range r.Requests {
		q := &r.Requests[i]
		if q.Failure == nil || measure.Interrupted(q) {
			continue
		}
		if way := fmt.Sprint(q.Failure.Kind, q.Failure.Status); len(seen) < 2*worstShown && !slices.Contains(seen, way) {
			seen = append(seen, way)
			lines = append(lines, fmt.Sprintf("failed: request %d, after %s, %s", q.ID, text.Duration(q.Done-q.Due), q.Failure))
		}
	}
	return lines
}
