package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/report/page"
)

// obstacle says why a change in the figure at index i of changes may not be the server's own, or is "".
func (p pair) obstacle(i int) string {
	a, b := p[0].runs[0], p[1].runs[0]
	const digested = 16 // the requests that a workload's digest is of
	return cmp.Or(judge.OtherSetting(&a.about, &b.about, a.requests == b.requests || min(a.requests, b.requests) >= digested),
		p[0].fault(i, "in A, "), p[1].fault(i, "in B, "), judge.Unlike(changes[i], a.figures[i].profile, b.figures[i].profile))
}

// fault says, after prefix, why one of the group's runs could not be compared even with itself.
func (s *runGroup) fault(i int, prefix string) string {
	for _, run := range s.runs {
		if why := judge.Unlike(changes[i], run.figures[i].profile, run.figures[i].profile); why != "" {
			return prefix + why
		}
	}
	return ""
}

// obstacles lists the different ones that the figures have.
func (p pair) obstacles() (all []string) {
	for i := range changes {
		if why := p.obstacle(i); why != "" && !slices.Contains(all, why) {
			all = append(all, why)
		}
	}
	return all
}

// distinct lists the values that the group's runs have, sorted.
func (s *runGroup) distinct(of func(*storedRun) string) (values []string) {
	for _, run := range s.runs {
		values = append(values, of(run))
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// name leaves out the load, which a step of a sweep has in its title.
func (run *storedRun) name() string { return cmp.Or(curveName(&run.about), run.title) }

func (p pair) heading() string {
	a, b := p[0].runs[0].name(), p[1].runs[0].name()
	return p[0].runs[0].about.Scenario.Load + ": " + a + when(a != b, " against "+b)
}

// facts sets side by side what differs between the two, beside the load.
func (p pair) facts() page.Table {
	t := page.Table{Head: []string{"Differs in", "A", "B"}, Align: "lww"}
	row := func(name, x, y string) {
		if x != y {
			t.Rows = append(t.Rows, page.Row{Cells: []string{name, cmp.Or(x, "-"), cmp.Or(y, "-")}})
		}
	}
	add := func(name string, of func(*storedRun) string) {
		row(name, strings.Join(p[0].distinct(of), "; "), strings.Join(p[1].distinct(of), "; "))
	}
	row("Runs", fmt.Sprint(len(p[0].runs)), fmt.Sprint(len(p[1].runs)))
	add("Requests", func(r *storedRun) string { return fmt.Sprint(r.requests) })
	add("Duration", func(r *storedRun) string {
		return when(r.about.Scenario.Duration > 0, r.about.Scenario.Duration.String())
	})
	add("Timeout", func(r *storedRun) string { return r.about.Scenario.Timeout.String() })
	add("Warm-up", func(r *storedRun) string { return fmt.Sprint(r.about.Scenario.Warmup) })
	add("Seed", func(r *storedRun) string { return fmt.Sprint(r.about.Scenario.Seed) })
	add("URL", func(r *storedRun) string { return r.about.Target.URL })
	add("Model", func(r *storedRun) string { return r.about.Target.Model })
	add("API", func(r *storedRun) string { return r.about.Target.API })
	add("Body", func(r *storedRun) string { return r.about.Target.Body })
	add("Price", func(r *storedRun) string { return priceOf(r.about.Target.Price) })
	return t
}

// figure is the mean over the group's runs of the figure at index i of changes.
func (s *runGroup) figure(i int) (f figure) {
	var all []infer.Estimate
	for _, run := range s.runs {
		own := run.figures[i]
		if own.err != nil {
			return own
		}
		all, f.estimated = append(all, own.Estimate), f.estimated || own.estimated
	}
	f.Estimate = infer.Repeated(all)
	return f
}

func (p pair) exact() bool { return p[0].runs[0].about.Virtual && p[1].runs[0].about.Virtual }

// widest bounds the upper end of an interval that is printed, as a multiple of A or of the lower end. Few runs can put it anywhere.
const widest = 10

// changeTable has a row for each figure that either side has. It calls none better or worse that has an obstacle.
func (p pair) changeTable() page.Table {
	t := page.Table{Head: []string{"B is", "Figure", "A", "B", "Change", fmt.Sprintf("%.0f%% interval", 100*infer.Level)}, Align: "llrrrw"}
	for i, s := range changes {
		a, b, m := p[0].figure(i), p[1].figure(i), s.Metric
		cell := func(f figure) string {
			if f.err != nil {
				return undefined
			}
			return format(m, measure.Value{X: f.Value, Estimated: f.estimated})
		}
		row := page.Row{Cells: []string{"", s.Name(), cell(a), cell(b), "", ""}}
		if a.err != nil && b.err != nil {
			continue
		}
		if a.err == nil && b.err == nil && !math.IsInf(a.Value+b.Value, 0) {
			relative := m.Unit != measure.Share && m.Unit != measure.Count && a.Value != 0
			c := infer.Unpaired(a.Estimate, b.Estimate, relative)
			row.Cells[4], row.Cells[5] = signed(m, c.Estimate, relative), signed(m, c.Low, relative)+" to "+signed(m, c.High, relative)
			if p.exact() {
				c.Low, c.High, row.Cells[5] = c.Estimate, c.Estimate, "exact"
			} else if math.IsInf(c.Low, 0) || math.IsInf(c.High, 0) {
				row.Cells[5] = fmt.Sprintf("needs %s%d runs a side", when(s.Kind != measure.Max && m.Needs&measure.Server == 0, "more requests, or "), infer.MinRuns)
			} else if relative && c.High > widest*(1+max(0, c.Low)) {
				row.Cells[5] = cmp.Or(when(c.Low > 0, signed(m, c.Low, true)+" or more"), "too wide to tell")
			}
			if p.obstacle(i) == "" && (c.Low > 0 || c.High < 0) && !m.Unit.Same(a.Value, b.Value) {
				row.Cells[0], row.Tone = direction(m, c.Estimate > 0)
			}
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

func direction(m *measure.Metric, rose bool) (string, page.Tone) {
	switch {
	case m.TwoSided && rose:
		return "higher", page.Neutral
	case m.TwoSided:
		return "lower", page.Neutral
	case rose == m.HigherIsBetter:
		return "better", page.Good
	}
	return "worse", page.Bad
}

func signed(m *measure.Metric, change float64, relative bool) string {
	sign, size := "+", math.Abs(change)
	if change < 0 {
		sign = "-"
	}
	switch {
	case relative:
		return fmt.Sprintf("%s%.1f%%", sign, 100*size)
	case m.Unit == measure.Share:
		return fmt.Sprintf("%s%.1f points", sign, 100*size)
	}
	return sign + m.Unit.Format(size)
}
