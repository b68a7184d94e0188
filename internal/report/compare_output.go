package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamslo/streamslo/internal/chart"
	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/report/page"
	"github.com/streamslo/streamslo/internal/text"
)

// notes are what a reader must know of the whole comparison.
func (c *Comparison) notes() (lines []string) {
	for _, why := range c.unusable {
		lines = append(lines, "Left out: "+why)
	}
	for _, name := range c.unpaired() {
		lines = append(lines, "No partner: "+name)
	}
	for side, groups := range c.groups {
		for _, s := range groups {
			if s.copies > 0 {
				lines = append(lines, fmt.Sprintf("Counted once: %s, has %s identical to another", s.name(side), text.Count(s.copies, "result")))
			}
			if urls := s.distinct(func(r *storedRun) string { return r.about.Target.URL }); len(urls) > 1 {
				lines = append(lines, fmt.Sprintf("Averaged: %s, ran on %d ports; if those were different configurations, give each a label", s.name(side), len(urls)))
			}
		}
	}
	if slices.ContainsFunc(c.pairs, func(p pair) bool { return !p.exact() && min(len(p[0].runs), len(p[1].runs)) < infer.MinRuns }) {
		lines = append(lines, fmt.Sprintf("An interval from one run covers only the noise within it. To cover the noise between runs, store %d or more on each side.", infer.MinRuns))
	}
	return lines
}

func (c *Comparison) sides() string { return "A is " + c.paths[0] + ", and B is " + c.paths[1] }

// Text is the comparison for a terminal, without its [Comparison.Outcome].
func (c *Comparison) Text() string {
	var b strings.Builder
	b.WriteString(page.Plain(c.sides()) + "\n")
	for _, p := range c.pairs {
		b.WriteString("\n" + page.Plain(p.heading()) + "\n")
		for _, why := range p.obstacles() {
			b.WriteString("  not comparable: " + page.Plain(why) + "\n")
		}
		if facts := p.facts().Text("  "); facts != "" {
			b.WriteString(facts + "\n")
		}
		b.WriteString(p.changeTable().Text("  "))
	}
	for i, note := range c.notes() {
		b.WriteString(when(i == 0, "\n") + page.Plain(note) + "\n")
	}
	return b.String()
}

func (c *Comparison) tone() page.Tone {
	if c.Comparable() {
		return ""
	}
	return page.Unsure
}

// Markdown is the comparison for a pull request.
func (c *Comparison) Markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "## %s%s\n\n%s.\n\n", c.tone().Mark(), c.Outcome(), page.Markdown(c.sides()))
	for _, p := range c.pairs {
		fmt.Fprintf(&b, "### %s\n\n", page.Markdown(p.heading()))
		for _, why := range p.obstacles() {
			fmt.Fprintf(&b, "**Not comparable:** %s\n\n", page.Markdown(why))
		}
		b.WriteString(p.facts().Markdown() + p.changeTable().Markdown())
	}
	for _, note := range c.notes() {
		b.WriteString(page.Markdown(note) + "\n\n")
	}
	return b.String()
}

// HTML is the comparison as one page, with the two sides' curves overlaid.
func (c *Comparison) HTML() []byte {
	var p page.Page
	p.Title(c.Outcome(), c.tone(), when(!c.Comparable(), "check"))
	p.Text(c.sides() + ".")
	for _, note := range c.notes() {
		p.Alert(page.Neutral, note)
	}
	c.addCurves(&p)
	for i, pair := range c.pairs {
		p.Heading(pair.heading())
		for _, why := range pair.obstacles() {
			p.Alert(page.Unsure, "Not comparable: "+why)
		}
		p.Table(pair.facts())
		if i < runsDrawn {
			p.Charts(pair.distributions()...)
		}
		p.Table(pair.changeTable())
	}
	return p.Bytes(c.Outcome())
}

// addCurves overlays the sweeps or searches that have a pair in common. Each load is drawn by its first run.
func (c *Comparison) addCurves(p *page.Page) {
	var drawn [][2]string
	for _, pair := range c.pairs {
		var names [2]string
		var curves [2][]step
		for side, s := range pair {
			first := &s.runs[0].about
			names[side] = curveName(first)
			for _, other := range c.groups[side] {
				if run := other.runs[0]; curveName(&run.about) == names[side] && run.about.Test.Package == first.Test.Package {
					curves[side] = append(curves[side], run.step)
				}
			}
		}
		if slices.Contains(names[:], "") || slices.Contains(drawn, names) {
			continue
		}
		drawn = append(drawn, names)
		p.Heading("By load: " + names[0] + when(names[0] != names[1], " against "+names[1]))
		var charts []chart.Chart
		others := sweepCharts(curves[1])
		for _, a := range sweepCharts(curves[0]) {
			if i := slices.IndexFunc(others, func(b chart.Chart) bool { return b.Title == a.Title }); i >= 0 {
				charts = append(charts, overlay(a, others[i]))
			}
		}
		p.Charts(charts...)
	}
}

// distributions overlays those of each side's first run.
func (p pair) distributions() (charts []chart.Chart) {
	for _, m := range []*measure.Metric{measure.TTFT, measure.TPOT, measure.E2E} {
		a, okA := p[0].runs[0].distributions[m]
		b, okB := p[1].runs[0].distributions[m]
		if okA && okB {
			c := overlay(a, b)
			c.X.Label = "percentile"
			charts = append(charts, c)
		}
	}
	return charts
}

// overlay draws the first series of a and of b in one chart.
func overlay(a, b chart.Chart) chart.Chart {
	c := a
	if b.X.Max > a.X.Max {
		c.X = b.X
	}
	c.Series, c.Bands = nil, nil
	for side, own := range [2]chart.Chart{a, b} {
		s := own.Series[0]
		s.Name, s.Fill = sideNames[side]+when(s.Name != "", " "+s.Name), false
		c.Series = append(c.Series, s)
		for _, band := range own.Bands {
			band.Label = sideNames[side] + " " + band.Label
			c.Bands = append(c.Bands, band)
		}
	}
	return c
}
