package leaderboard

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/perftest/metrics"
)

var now = time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)

// run has a request of 100 tokens for each TTFT in milliseconds, which ends at ten times that. Inf fails.
func run(ttfts ...float64) *metrics.Result {
	r := new(metrics.Result)
	for i, ms := range ttfts {
		q := metrics.Request{ID: i, Failure: &metrics.Failure{Kind: metrics.FailureStatus, Status: 503}}
		if !math.IsInf(ms, 0) {
			first := time.Duration(ms * 1e6)
			q = metrics.Request{ID: i, First: first, Done: 10 * first, Events: 100, OutputTokens: 100}
		}
		r.Requests = append(r.Requests, q)
	}
	return r
}

func entry(provider string, ago time.Duration, ttfts ...float64) Entry {
	return Entry{Collection: ago.String(), Time: now.Add(-ago), Provider: provider, Clock: Real, Cells: []Outcome{Summarize(Cells[0], run(ttfts...))}}
}

func board(metric string, entries ...Entry) Board {
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	m := Metrics[slices.IndexFunc(Metrics, func(m Metric) bool { return m.Key == metric })]
	return History{Entries: entries}.Board(Query{Cell: Cells[0], Metric: m, Until: now, Days: 5})
}

func ranks(b Board) map[string]int {
	all := map[string]int{}
	for _, s := range b.standings() {
		all[s.provider] = s.rank
	}
	return all
}

func TestPercentiles(t *testing.T) {
	figures := Summarize(Cells[0], run(100, 200, 300, 400, 500, 600, 700, 800, 1000, 2000)).Figures
	for key, want := range map[string]float64{
		"ttft-p50": 500e6, "ttft-p90": 1000e6, "throughput-p10": 5, "throughput-p50": 100.0 / 6, "throughput-p90": 50,
	} {
		assert.InDelta(t, want, figures[key].number(), 1e-9, key)
	}
}

func TestUnstreamedRepliesGiveNoTTFT(t *testing.T) {
	r := run(100, 100)
	r.Requests[1].Events = 0
	figures := Summarize(Cells[0], r).Figures
	assert.Contains(t, figures["ttft-p50"].Undefined, "not streamed")
	assert.InDelta(t, 100, figures["throughput-p50"].number(), 1e-9)
}

func TestTable(t *testing.T) {
	priced, limited, virtual := entry("alder", day, 300), entry("birch", 0), entry("alder", 0, 1)
	priced.Price, priced.Model = metrics.Price{InputPerMtok: 0.5, OutputPerMtok: 1.5}, "a-8b"
	limited.Cells[0] = Outcome{Cell: Cells[0], LeftOut: "status 429"}
	virtual.Clock = Virtual
	never := limited
	never.Provider = "cedar"
	assert.Equal(t, `TTFT p50 at 2 concurrent requests, 100 output tokens
Average of the 5 days to 2026-03-10 12:00 UTC, on the real clock.

#  Provider  TTFT p50  Collections  Failed  Tokens out  $/Mtok in  $/Mtok out  Model
1  birch        150ms       1 of 2  0 of 1         100
2  alder        200ms       2 of 2  0 of 2         100      $0.50       $1.50  a-8b
-  cedar     left out       0 of 1

- birch: left out of 1 collection: status 429
- cedar: left out of 1 collection: status 429
- Not shown: 1 file on the virtual clock (see -clock virtual).
- Not shown: 1 file dated later (see -until).
`, board("ttft-p50", entry("alder", 5*day, 9000), entry("alder", 5*day-1, 100), priced, entry("alder", -1, 9000),
		virtual, entry("birch", day, 150), limited, never).Text())
}

func TestAWarningShowsWhileItsFigureIsInTheAverage(t *testing.T) {
	short := entry("alder", day, 100)
	short.Cells[0].Warnings = []string{"replies were short"}
	b := board("ttft-p50", short, entry("alder", 0, 100))
	for _, out := range []string{b.Text(), string(b.HTML())} {
		assert.Contains(t, out, "alder: warning on 2026-03-09 12:00 UTC: replies were short")
	}
}

func TestOrder(t *testing.T) {
	for _, m := range Metrics {
		b := board(m.Key, entry("a", 0, 300), entry("b", 0, 100), entry("c", 0, 100), entry("d", 0, 200))
		assert.Equal(t, map[string]int{"b": 1, "c": 1, "d": 3, "a": 4}, ranks(b), m.Key)
	}
}

func TestFailuresNeverWin(t *testing.T) {
	inf, clean := math.Inf(1), slices.Repeat([]float64{10}, 10)
	failing := func(n int) []float64 { return slices.Concat(clean[n:], slices.Repeat([]float64{inf}, n)) }
	for _, m := range Metrics {
		b := board(m.Key, entry("slow", 0, 900), entry("flaky", 0, failing(2)...))
		assert.Equal(t, map[string]int{"slow": 1, "flaky": 0}, ranks(b), m.Key)
		assert.Contains(t, b.Text(), "flaky: not ranked, as over a tenth of its requests failed: ")
	}

	// One bad collection is not averaged away.
	entries := []Entry{entry("slow", 0, 900), entry("flaky", 0, failing(2)...), entry("flaky", day, clean...)}
	assert.Equal(t, map[string]int{"slow": 1, "flaky": 0}, ranks(board("ttft-p90", entries...)))
	assert.Contains(t, board("ttft-p90", entries...).Text(), "infinite       2 of 2  2 of 20")
	assert.Equal(t, map[string]int{"slow": 2, "flaky": 1}, ranks(board("ttft-p50", entries...)))
	assert.Contains(t, board("ttft-p50", entries...).Text(), "flaky: 2 requests failed")

	// Nor are the failures of a run that was cut short.
	r := run(failing(5)...)
	r.Incomplete = "out of time"
	cut := entry("flaky", 0)
	cut.Cells[0] = Summarize(Cells[0], r)
	b := board("ttft-p50", cut, entry("flaky", day, clean...))
	assert.Equal(t, map[string]int{"flaky": 0}, ranks(b))
	assert.Contains(t, b.Text(), "cut short in 1 collection: out of time")
}

func TestClockIsVirtualOnlyWithNothingReal(t *testing.T) {
	virtual := entry("mock", 0, 1)
	virtual.Clock = Virtual
	assert.Equal(t, map[string]int{"mock": 1}, ranks(board("ttft-p50", virtual)))
	b := board("ttft-p50", virtual, entry("old", 9*day, 1))
	assert.Empty(t, ranks(b))
	assert.ErrorContains(t, b.Empty(), "the latest is from 2026-03-01 12:00 UTC")
}

func TestTrend(t *testing.T) {
	c := board("ttft-p50", entry("a", 31*day, 1), entry("a", 8*day, 100), entry("a", day, math.Inf(1)), entry("a", 0, 300)).trend()
	require.Len(t, c.Series, 1)
	points := c.Series[0].Points
	require.Len(t, points, 3)
	assert.Equal(t, []float64{0.5, 100e6, 7.5, math.Inf(1), 8.5, 300e6},
		[]float64{points[0].X, points[0].Y, points[1].X, points[1].Y, points[2].X, points[2].Y})
	assert.Equal(t, "Mar 2", c.X.Ticks[0].Label)
	assert.InDelta(t, 3.5, c.Rules[0].At, 0)
}

func TestTextStaysText(t *testing.T) {
	const markup = "<script>\x1b[2J\n::error::##[x]"
	a, b := entry(markup, day, 1), entry(markup, 0)
	a.Model, a.Cells[0].Warnings = markup, []string{markup}
	b.Model, b.Cells[0] = "other", Outcome{Cell: Cells[0], LeftOut: markup}
	all := board("ttft-p50", a, b)
	all.unread = []string{markup}
	assert.Contains(t, all.Text(), "the average mixes the models")
	for _, raw := range []string{"\x1b", "\n::", "##["} {
		assert.NotContains(t, all.Text(), raw)
	}
	html := string(all.HTML())
	assert.NotContains(t, html, "<script")
	assert.Contains(t, html, "Not read: &lt;script&gt;")
	assert.Equal(t, len(Metrics)+len(Cells)-1, strings.Count(html, "<figure"))
}
