package report

import (
	"slices"
	"strings"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/report/page"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Terminal is the whole of a judged run as text: its figures, and then its [Message].
func Terminal(r *metrics.Result) string {
	if !slices.ContainsFunc(r.Requests, func(q metrics.Request) bool { return q.Failure == nil }) {
		return Message(r) // every figure would be undefined
	}
	ranks := rankingsOf(r)
	figures := page.Table{Head: []string{"Metric", "mean", "p50", "p90", "p99", "max", "Note"}, Align: "lrrrrrw"}
	for _, m := range slices.Concat(measure.Distributions, []*measure.Metric{measure.InputTokens, measure.OutputTokens}) {
		for _, row := range latencyTable(ranks, m).Rows {
			c := row.Cells
			if _, err := ranks.of(m.Stat(measure.Min)); err == nil && m.HigherIsBetter && !m.TwoSided {
				c[4] += " (min)"
			}
			figures.Rows = append(figures.Rows, page.Row{Cells: []string{c[0], c[5], c[1], c[2], c[3], c[4], c[6]}})
		}
	}
	totals := totalsTable(r)
	spend := text.Count(r.Spend.Tokens, "token") + when(r.Spend.USD > 0, ", "+measure.Dollars.Format(r.Spend.USD))
	from, to := measure.Span(r)
	totals.Rows = append(totals.Rows, page.Row{Cells: []string{"Time", text.Duration(to - from)}}, page.Row{Cells: []string{"Spend", spend}})

	interrupted := 0
	for i := range r.Requests {
		if measure.Interrupted(&r.Requests[i]) {
			interrupted++
		}
	}
	blocks := []string{
		figures.Text("") + when(anyEstimated(ranks), estimateNote+"\n") +
			when(interrupted > 0, "these figures count as failed the "+text.Count(interrupted, "request")+" that the stop cut off\n"),
		totals.Text(""), scopeTable(r).Text(""), serverTable(r).Text(""), BreakdownText(r), Message(r),
	}
	for i := range blocks {
		blocks[i] = strings.TrimRight(blocks[i], "\n")
	}
	return strings.Join(slices.DeleteFunc(blocks, func(b string) bool { return b == "" }), "\n\n")
}

// CurveText is a table of a sweep's or a search's runs, by rising load.
func CurveText(runs []*metrics.Result) string {
	var steps []step
	for _, r := range runs {
		steps = append(steps, stepOf(r))
	}
	return strings.TrimRight(sweepTable(byLevel(steps)).Text(""), "\n")
}

// SearchText is a search's table, what it found, and what stopped it going higher. Its arguments are those of [SearchMessage].
func SearchText(runs []*metrics.Result, best *metrics.Result, atCeiling bool) string {
	s := CurveText(runs) + "\n\n" + searchSummary(runs, best, atCeiling)
	for _, r := range runs {
		if !r.Passed() && (best == nil || measure.Level(r) > measure.Level(best)) {
			return s + "\n" + text.Clean("at "+r.Scenario.Load+", "+stepOutcome(r))
		}
	}
	return s
}
