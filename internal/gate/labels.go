package gate

import (
	"slices"
	"strings"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Redact returns s without the endpoint's secrets, and safe for a terminal.
func (e *Endpoint) Redact(s string) string { return e.redactor().Safe(s) }

// noteEndpoints lets describe hide the targets' secrets, even in the result of a call that is then refused.
func (g *Gate) noteEndpoints(targets ...Target) {
	for _, t := range targets {
		if t.Endpoint != nil {
			g.endpoints = append(g.endpoints, t.Endpoint)
		}
	}
}

// hider returns a function that removes the secrets of the call's endpoints. Text that has none stays exactly as it is.
func (g *Gate) hider(more ...*Endpoint) func(string) string {
	var redactors []func(string) string
	for _, e := range slices.Concat(more, g.endpoints, []*Endpoint{&g.Env.Endpoint}) {
		redactors = append(redactors, e.redactor().Safe)
	}
	done := map[string]string{}
	return func(s string) string {
		safe, ok := done[s]
		if !ok {
			safe = s
			for _, redact := range redactors {
				if hidden := redact(safe); hidden != strings.TrimSpace(text.Clean(safe)) {
					safe = hidden
				}
			}
			done[s] = safe
		}
		return safe
	}
}

// Hide returns a name without the secrets of the call's endpoints.
func (g *Gate) Hide(name string) string { return g.hider()(name) }

// describe is s.Describe without secrets in its name and labels: a server's flags may well include its key.
func (g *Gate) describe(s engine.Scenario, more ...*Endpoint) metrics.Scenario {
	d, hide := s.Describe(), g.hider(more...)
	if d.Name = hide(d.Name); len(d.Labels) > 0 {
		d.Labels = map[string]string{}
		for key, value := range s.Labels {
			d.Labels[hide(key)] = hide(value)
		}
	}
	return d
}

// Redacted returns r, or a copy without secrets if the name of a part, a stage or the test has one.
// It is only for output, because SLOs find their requests by those names.
func (g *Gate) Redacted(r *metrics.Result) *metrics.Result {
	if r == nil {
		return nil
	}
	hide := g.hider()
	names := slices.Concat(measure.Parts(r), r.Scenario.Stages, []string{r.Test.Name})
	for _, v := range r.Verdicts {
		names = append(names, v.Part, v.Stage)
	}
	if !slices.ContainsFunc(names, func(name string) bool { return hide(name) != name }) {
		return r
	}
	all := func(fields ...*string) {
		for _, f := range fields {
			*f = hide(*f)
		}
	}
	c := *r
	all(&c.Test.Name, &c.Test.Rerun, &c.Test.Curve, &c.Scenario.Load, &c.Incomplete)
	c.Scenario.Stages = changed(c.Scenario.Stages, func(s *string) { all(s) })
	c.Warnings = changed(c.Warnings, func(w *metrics.Warning) { all(&w.Text) })
	c.Verdicts = changed(c.Verdicts, func(v *metrics.Verdict) { all(&v.Name, &v.Detail, &v.Part, &v.Stage) })
	c.StageSpans = changed(c.StageSpans, func(s *metrics.StageSpan) { all(&s.Name) })
	c.Gaps = changed(c.Gaps, func(g *metrics.Gaps) { all(&g.Part, &g.Stage) })
	c.Requests = changed(c.Requests, func(q *metrics.Request) { all(&q.Part, &q.Stage) })
	return &c
}

// changed returns a copy of items with change applied to each.
func changed[T any](items []T, change func(*T)) []T {
	items = slices.Clone(items)
	for i := range items {
		change(&items[i])
	}
	return items
}
