package report

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/streamslo/streamslo/internal/chart"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/report/page"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// swept are the latencies that a sweep draws against throughput.
var swept = []*measure.Metric{measure.TTFT, measure.TPOT, measure.E2E}

// A step is one run's place on the curve of a sweep.
type step struct {
	load, fullLoad   string
	level            float64
	closed           bool
	passed           bool
	explored         bool
	row              page.Row
	throughput, cost float64
	estimated        bool
	// p50, p90 and limits go by the index in swept. An undefined figure is NaN.
	p50, p90 []float64
	limits   [][]chart.Rule
}

func stepOf(r *metrics.Result) step {
	s := step{load: r.Scenario.Load, fullLoad: r.Scenario.Load, level: measure.Level(r), closed: r.Scenario.Users > 0, passed: r.Passed(), explored: r.Test.Exploratory}
	if s.level > 0 && len(s.load) > 12 {
		s.load = text.Number(s.level, 3) + map[bool]string{true: " users", false: "/s"}[r.Scenario.Users > 0]
	}
	ranks := rankingsOf(r)
	value := func(stat measure.Stat) float64 {
		v, err := ranks.of(stat)
		if err != nil || v.Partial != nil {
			return math.NaN()
		}
		s.estimated = s.estimated || v.Estimated
		return v.X
	}
	s.throughput = value(measure.OutputTokensPerSec.Stat(measure.Total))
	s.cost = value(measure.CostPerMtokOut.Stat(measure.Total))
	for _, m := range swept {
		s.p50, s.p90 = append(s.p50, value(m.P(50))), append(s.p90, value(m.P(90)))
		s.limits = append(s.limits, limits(r, rankKey{metric: m}))
	}
	decisive := *r
	decisive.Test.Exploratory = false // on a curve, what matters is whether the load held
	status, tone := statusOf(&decisive)
	s.row = page.Row{Tone: tone, Cells: append([]string{status, text.Cut(r.Scenario.Load, 22), strconv.Itoa(len(r.Requests))}, comparedFigures(r, "", "")...)}
	return s
}

// sweepOf gives the steps of curve and r. It knows r among them by its requests, which a judged copy shares.
func sweepOf(r *metrics.Result, curve []*metrics.Result) (steps []step) {
	for _, other := range curve {
		same := other == r || other != nil && len(other.Requests) > 0 && len(r.Requests) > 0 && &other.Requests[0] == &r.Requests[0]
		if other != nil && !same {
			steps = append(steps, stepOf(other))
		}
	}
	if steps == nil {
		return nil
	}
	return byLevel(append(steps, stepOf(r)))
}

func byLevel(steps []step) []step {
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.level, b.level) })
	return steps
}

// searched reports whether the steps are a search for capacity. All those of a sweep decide their tests.
func searched(steps []step) bool {
	return slices.ContainsFunc(steps, func(s step) bool { return s.explored })
}

func curveKind(steps []step) string {
	if searched(steps) {
		return "Capacity search"
	}
	return "Sweep"
}

// finding is what a search found, from its steps by rising load. A sweep has none.
func finding(steps []step) string {
	if !searched(steps) {
		return ""
	}
	const others = " A search tries loads that are too high, so its other runs do not decide the test."
	switch i := slices.IndexFunc(steps, func(s step) bool { return !s.explored }); {
	case i < 0 || !steps[i].passed:
		return "No capacity was found."
	case i == len(steps)-1:
		return "Capacity: " + steps[i].fullLoad + ", the highest load tried, so it may be higher."
	default:
		return "Capacity: " + steps[i].fullLoad + "." + others
	}
}

// sweepMarkdown is the table, under what it found.
func sweepMarkdown(steps []step) string {
	return when(searched(steps), page.Markdown(finding(steps))+"\n\n") + sweepTable(steps).Markdown()
}

func addSweep(p *page.Page, heading string, steps []step) {
	p.Heading(heading)
	p.Text(finding(steps))
	p.Charts(sweepCharts(steps)...)
	p.Table(sweepTable(steps))
}

// sweepHeading is for a run's own report, which a sweep writes before its later runs and a search at its end.
func sweepHeading(steps []step) string {
	if searched(steps) {
		return "The capacity search"
	}
	return "The sweep so far"
}

func sweepTable(steps []step) page.Table {
	t := page.Table{Head: append([]string{"SLOs", "Load", "Requests"}, comparedNames()...), Align: "llrrrrrrrr"}
	for _, s := range steps {
		t.Rows = append(t.Rows, s.row)
	}
	return t
}

func sweepCharts(steps []step) (charts []chart.Chart) {
	for i, m := range swept {
		c := chart.Chart{
			Title: m.Name + " against throughput", Note: "a red dot is a run that did not pass",
			X: chart.Axis{Label: "output tokens a second"}, Y: axisOf(m),
			Series: []chart.Series{{Name: "p90", Dots: true}, {Name: "p50", Dots: true}},
		}
		drawn := false
		for _, s := range steps {
			c.Series[0].Points = append(c.Series[0].Points, chart.Point{X: s.throughput, Y: s.p90[i], Label: s.load, Bad: !s.passed})
			c.Series[1].Points = append(c.Series[1].Points, chart.Point{X: s.throughput, Y: s.p50[i], Bad: !s.passed})
			drawn = drawn || !math.IsNaN(s.throughput+s.p50[i])
			if s.estimated {
				c.X.Label = "output tokens a second, estimated"
			}
			for _, rule := range s.limits[i] {
				rule.Good, rule.Bad = false, false
				if !slices.Contains(c.Rules, rule) && len(c.Rules) < 4 {
					c.Rules = append(c.Rules, rule)
				}
			}
		}
		if drawn {
			charts = append(charts, c)
		}
	}
	return append(charts, costChart(steps)...)
}

// costChart goes by load: under an hourly price, cost against throughput is the same curve for any server. There is none without a price.
func costChart(steps []step) []chart.Chart {
	m := measure.CostPerMtokOut
	c := chart.Chart{
		Title: m.Name + " against load", Note: "a red dot is a run that did not pass",
		X: chart.Axis{Label: "requests a second"}, Y: axisOf(m), Series: []chart.Series{{Dots: true}},
	}
	for _, s := range steps {
		if s.closed {
			c.X = chart.Axis{Label: "users", Whole: true}
		}
		if !math.IsNaN(s.cost) {
			c.Series[0].Points = append(c.Series[0].Points, chart.Point{X: s.level, Y: s.cost, Bad: !s.passed})
		}
	}
	if c.Series[0].Points == nil {
		return nil
	}
	return []chart.Chart{c}
}
