package report

import (
	"slices"

	"github.com/streamslo/streamslo/internal/chart"
	"github.com/streamslo/streamslo/internal/report/page"
)

func (v *view) page() []byte {
	var p page.Page
	p.Title(v.title, v.tone, v.status)
	v.addTo(&p)
	return p.Bytes(v.status + ": " + v.title)
}

func (v *view) addTo(p *page.Page) {
	charts := func(heading string, charts []chart.Chart) {
		if len(charts) > 0 {
			p.Heading(heading)
			p.Charts(charts...)
		}
	}
	table := func(heading string, t page.Table) {
		if len(t.Rows) > 0 {
			p.Heading(heading)
			p.Table(t)
		}
	}
	p.Text(v.outcome + ": " + v.setting)
	p.Table(v.verdicts)
	for _, w := range v.warnings {
		p.Alert(page.Unsure, w)
	}
	if len(v.waterfalls) > 0 {
		p.Heading("The worst requests and their calls")
		p.Text("A bar is pale until its first token.")
	}
	for _, w := range v.waterfalls {
		p.Waterfall(w)
	}
	for _, e := range v.explanations {
		table(e.heading(), e.table)
	}
	p.Tiles(v.headlines)
	p.Text(when(v.estimated, estimateNote+"."))
	table("Failures", v.failures)
	if v.sweep != nil {
		addSweep(p, sweepHeading(v.sweep), v.sweep)
	}
	charts("Distributions", v.distributions)
	charts("The worst requests", v.timeline)
	charts("Over time", v.course)
	if v.breakdown != nil {
		p.Heading("Where the time went")
		p.Text(v.breakdownLead())
		p.Bar(barOf(v.breakdown))
		p.Table(breakdownTable(v.breakdown))
	}
	table("Parts and stages", v.scopes)
	table("Figures", v.latencies)
	p.Table(v.totals)
	p.Table(v.server)
	table("The run", v.facts)
	if v.test.Rerun != "" {
		p.Code(v.test.Rerun)
	}
}

// barOf shows the server's parts in place of the wait, where they add up to it.
func barOf(parts []Part) (bar []page.Slice) {
	i := slices.IndexFunc(parts, func(p Part) bool { return p.Name == waiting })
	rest := parts[i].Mean
	for _, p := range parts[i+1:] {
		rest -= p.Mean
	}
	split := rest.Abs() <= 2*rounding
	for _, p := range parts {
		if p.Within == "" && (p.Name != waiting || !split) || p.Within == waiting && split {
			bar = append(bar, page.Slice{Name: p.Name, Size: float64(p.Mean)})
		}
	}
	return bar
}
