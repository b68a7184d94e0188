// Package report shows results to people: in a terminal, as Markdown, and as HTML pages.
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/report/page"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const worstShown = 3

// Message is what a test prints for a judged Result: the verdicts, the worst requests, and how to rerun it.
func Message(r *metrics.Result) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s: %s\n\n", outcome(r), text.Clean(setting(r)+labelsOf(r.Scenario)))
	writeVerdicts(&b, verdictTable(r).Rows)

	var lines []string
	for _, s := range worstRequests(r) {
		lines = append(lines, "worst: "+s)
	}
	if !r.Passed() {
		lines = append(lines, firstFailures(r)...)
	}
	for _, w := range r.Warnings {
		lines = append(lines, "warning: "+w.Text)
	}
	if !r.Passed() && r.Test.Rerun != "" {
		lines = append(lines, "rerun: "+r.Test.Rerun)
	}
	if len(lines) > 0 {
		b.WriteByte('\n')
	}
	for _, line := range lines {
		b.WriteString(text.Clean(line) + "\n")
	}
	return strings.TrimRight(b.String(), "\n")
}

func outcome(r *metrics.Result) string {
	slos, noun := 0, "SLO"
	var own []string
	counts := map[metrics.Status]int{}
	for _, v := range r.Verdicts {
		switch {
		case v.Subject == metrics.SubjectRun && r.IncompleteReason == metrics.IncompleteUnfinished:
			own = append(own, "the run never finished")
		case v.Subject == metrics.SubjectRun && v.Status != metrics.Pass:
			own = append(own, "the run was cut short")
		case v.Subject == metrics.SubjectFailures && v.Status != metrics.Pass:
			own = append(own, v.Got+" of "+text.Count(len(r.Requests), "request")+" failed")
		case v.Subject == metrics.SubjectLoad:
			own = append(own, "the load was not reached or not sustained")
		case v.Subject == metrics.SubjectBase:
			own = append(own, "the base's own run did not pass")
		case v.Subject == metrics.SubjectTest:
			own = append(own, "the rest of the test failed")
		case v.Subject == metrics.SubjectCheck:
			noun = "check"
			fallthrough
		case v.Subject == "":
			slos++
			counts[v.Status]++
		}
	}
	of := " of " + text.Count(slos, noun)
	if n := counts[metrics.Fail]; n > 0 {
		own = append(own, fmt.Sprint(n, of, " failed"))
	}
	if n := counts[metrics.Inconclusive]; n > 0 && r.Incomplete == "" {
		own = append(own, fmt.Sprint(n, of, " inconclusive"))
	}
	switch {
	case len(own) > 0:
		return strings.Join(own, ", ")
	case slos == 0:
		return "no request failed"
	default:
		return text.Count(slos, noun) + " passed" + when(len(r.Skipped) > 0, fmt.Sprintf(", %d skipped", len(r.Skipped)))
	}
}

func isAudit(r *metrics.Result) bool {
	return len(r.Verdicts) > 0 && r.Verdicts[0].Subject == metrics.SubjectCheck
}

func setting(r *metrics.Result) string {
	if isAudit(r) {
		return "an audit, virtual clock"
	}
	parts := []string{r.Scenario.Name, r.Scenario.Load, text.Count(len(r.Requests), "request")}
	if r.StoppedEarly {
		parts[2] += fmt.Sprintf(" (decided before the ceiling of %d)", r.Scenario.Requests)
	}
	parts = append(parts, clockOf(r)+" clock", fmt.Sprint("seed ", r.Scenario.Seed))
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ", ")
}

func writeVerdicts(b *strings.Builder, verdicts []page.Row) {
	rows := make([][5]string, len(verdicts))
	var width [5]int
	for i, v := range verdicts {
		for j, cell := range v.Cells {
			rows[i][j] = text.Clean(cell)
			width[j] = max(width[j], utf8.RuneCountInString(rows[i][j]))
		}
	}
	for _, c := range rows {
		line := fmt.Sprintf("%-*s  %-*s   %*s   %-*s   %s", width[0], c[0], width[1], c[1], width[2], c[2], width[3], c[3], c[4])
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
}

// worstRequests lists the requests that did most to fail each SLO.
func worstRequests(r *metrics.Result) (lines []string) {
	for _, v := range r.Verdicts {
		m := measure.Distribution(v.Metric)
		if v.Status != metrics.Fail || m == nil {
			continue
		}
		if m == measure.ITL {
			m = measure.Stall
		}
		for _, q := range slowest(measure.DueBetween(r, v.From, v.To), measure.Stat{Metric: m, Part: v.Part, Stage: v.Stage}, v.Limit) {
			if line := fmt.Sprintf("request %d, %s", q.ID, describeSlow(m, q)); !slices.Contains(lines, line) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// slowest gives the worst few of the successful requests that are past limit.
func slowest(r *metrics.Result, s measure.Stat, limit float64) []*metrics.Request {
	sign := 1.0
	if s.Metric.HigherIsBetter {
		sign = -1
	}
	badness := func(q *metrics.Request) float64 {
		x, _ := s.Metric.Request(q)
		return sign * x
	}
	var past []*metrics.Request
	for i := range r.Requests {
		q := &r.Requests[i]
		if _, ok := s.Metric.Request(q); ok && s.Covers(q) && badness(q) > sign*limit {
			past = append(past, q)
		}
	}
	slices.SortStableFunc(past, func(a, b *metrics.Request) int { return cmp.Compare(badness(b), badness(a)) })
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
	s := fmt.Sprintf("%s %s (%d tokens in, %d out", m.Name, m.Unit.Format(x), q.InputTokens, q.OutputTokens)
	if q.CapWait > 0 {
		s += ", held " + text.Duration(q.CapWait) + " by the in-flight cap"
	}
	if q.Connect > (q.First-q.Due)/10 && q.Connect > 0 {
		s += ", " + text.Duration(q.Connect) + " waiting for a connection"
	}
	return s + ")"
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

// Figures is r's headline figures, on one line or two.
func Figures(r *metrics.Result) string {
	var all []string
	for h, v := range measure.HeadlinesOf(r) {
		all = append(all, h.Stat.Name()+" "+format(h.Stat.Metric, v))
	}
	if half := (len(all) + 1) / 2; half > 2 {
		return strings.Join(all[:half], ", ") + "\n" + strings.Join(all[half:], ", ")
	}
	return strings.Join(all, ", ")
}

// SearchMessage sums up a search for capacity. runs go by rising load, and best is the one at capacity, or nil.
func SearchMessage(runs []*metrics.Result, best *metrics.Result, atCeiling bool) string {
	summary := searchSummary(runs, best, atCeiling)
	for _, r := range runs {
		summary += "\n" + text.Clean(fmt.Sprintf("%*s  %s", len(runs[len(runs)-1].Scenario.Load)+4, r.Scenario.Load, stepOutcome(r)))
	}
	return summary
}

func searchSummary(runs []*metrics.Result, best *metrics.Result, atCeiling bool) string {
	summary := "no capacity was found"
	if measure.Level(runs[0]) == measure.Level(runs[len(runs)-1]) {
		summary += ", as the search ends if its lowest load does not pass: for an SLO that lacks samples there, or that improves with load as cost does, start higher"
	}
	if best != nil {
		summary = "capacity: " + best.Scenario.Load
		if v, err := measure.CostPerMtokOut.Stat(measure.Total).Of(best); err == nil {
			summary += ", at " + measure.Dollars.Format(v.X) + " a million output tokens"
		}
		summary += when(atCeiling, " (the top of the range, so it may be higher)")
	}
	return summary
}

// stepOutcome is "pass", or why r was cut short, or its first verdict that is no pass.
func stepOutcome(r *metrics.Result) string {
	if r.Incomplete != "" {
		return "cut short: " + r.Incomplete
	}
	for _, v := range r.Verdicts {
		if v.Status != metrics.Pass {
			return fmt.Sprintf("%v: %s %s, want %s", v.Status, v.Name, v.Got, v.Want)
		}
	}
	return "pass"
}
