package leaderboard

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/streamslo/streamslo/internal/chart"
	"github.com/streamslo/streamslo/internal/report/page"
)

// trendDays is how far back the charts go, unless the average goes further.
const trendDays = 30

// HTML is the board as one page: its ranking, the cell's trends, and the other figures and cells behind folds.
func (b Board) HTML() []byte {
	var p page.Page
	p.Title("Provider leaderboard", page.Neutral, string(b.Clock)+" clock")
	p.Text(b.basis())
	for _, unread := range b.unread {
		p.Alert(page.Bad, "Not read: "+unread)
	}
	if err := b.Empty(); err != nil {
		p.Alert(page.Unsure, err.Error())
	}
	p.Heading(b.heading())
	b.ranking(&p)

	p.Heading("Trends")
	p.Text("Each point is one collection. A gap is a collection with no figure or an infinite one, and a red point had failed requests.")
	trends := []chart.Chart{b.trend()}
	var figures, cells []Board
	for _, m := range Metrics {
		if other := b; m.Key != b.Metric.Key {
			other.Metric = m
			figures, trends = append(figures, other), append(trends, other.trend())
		}
	}
	p.Charts(trends...)

	p.Heading("Other figures of this cell")
	for _, other := range figures {
		p.Fold(other.Metric.Key, other.Metric.Stat.Name(), "", "", false, func() { other.ranking(&p) })
	}
	for _, c := range Cells {
		if other := b; c != b.Cell {
			other.Cell = c
			cells = append(cells, other)
		}
	}
	p.Heading(b.Metric.Stat.Name() + " in other cells")
	for _, other := range cells {
		p.Fold(other.Cell.Name(), other.Cell.String(), "", "", false, func() {
			other.ranking(&p)
			p.Charts(other.trend())
		})
	}

	p.Heading("Method")
	p.Text(fmt.Sprintf("Each cell sends %d warm-up requests and then its load, with prompts of about %d tokens. "+
		"The 2-request case is repeated 5 times. TTFT is the time to the first token; RequestThroughput is a request's output tokens "+
		"over its whole time, so its slow end is p10. A failed request counts as infinitely slow. "+
		"Tokens out is the mean length of a reply. Prices are as last declared.", Warmup, PromptTokens))
	for _, aside := range b.asides() {
		p.Text(aside)
	}
	return p.Bytes("Provider leaderboard")
}

func (b Board) ranking(p *page.Page) {
	all := b.standings()
	p.Table(b.table(all))
	for _, n := range notesOn(all) {
		p.Alert(n.tone, n.text)
	}
}

// trend has a series for each provider in order of name, so that each has one colour in all charts.
func (b Board) trend() chart.Chart {
	m := b.Metric.Stat.Metric
	c := chart.Chart{Title: b.Metric.Stat.Name(), Note: "lower is better", Y: chart.Axis{Format: m.Unit.Format}}
	if m.HigherIsBetter {
		c.Note = "higher is better"
	}
	entries := b.last(max(trendDays, b.Days))
	if len(entries) == 0 {
		return c
	}
	from := entries[0].Time.Truncate(day)
	at := func(t time.Time) float64 { return t.Sub(from).Hours() / 24 }
	c.X = chart.Axis{Label: "day (UTC)", Max: math.Floor(at(b.Until)) + 1}
	for d, step := 0.0, math.Ceil(c.X.Max/6); d <= c.X.Max; d += step {
		c.X.Ticks = append(c.X.Ticks, chart.Tick{At: d, Label: from.Add(time.Duration(d) * day).UTC().Format("Jan 2")})
	}
	if start := at(b.Until) - float64(b.Days); start > 0 {
		c.Rules = []chart.Rule{{At: start, Label: "averaged", Vertical: true}}
	}

	points := map[string][]chart.Point{}
	for _, e := range entries {
		o, _ := e.outcome(b.Cell)
		points[e.Provider] = append(points[e.Provider], chart.Point{X: at(e.Time), Y: o.Figures[b.Metric.Key].number(), Bad: o.Failed > 0})
	}
	for _, name := range slices.Sorted(maps.Keys(points)) {
		c.Series = append(c.Series, chart.Series{Name: name, Points: points[name], Dots: true})
	}
	return c
}
