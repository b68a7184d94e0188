package chart

import (
	"encoding/xml"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func labels(s scale) (all []string) {
	for _, t := range s.ticks {
		all = append(all, t.Label)
	}
	return all
}

func TestTicks(t *testing.T) {
	assert.Equal(t, []string{"0", "50", "100", "150", "200", "250"}, labels(newScale(Axis{}, []float64{3, 200}, true)))
	assert.Equal(t, []string{"0", "0.1", "0.2", "0.3", "0.4", "0.5", "0.6"}, labels(newScale(Axis{}, []float64{0.6}, false)))
	assert.Equal(t, []string{"0", "1", "2"}, labels(newScale(Axis{Whole: true}, []float64{1}, true)))
	assert.Equal(t, []string{"102", "104", "106", "108"}, labels(newScale(Axis{Min: 101, Max: 109}, nil, true)))
	assert.Equal(t, []string{"in"}, labels(newScale(Axis{Max: 2, Ticks: []Tick{{1, "in"}, {3, "out"}}}, nil, true)))
}

func TestPointsAndRulesShareAScale(t *testing.T) {
	html := Chart{
		X: Axis{Max: 4}, Y: Axis{Max: 4},
		Series: []Series{{Points: []Point{{X: 0, Y: 0}, {X: 2, Y: 2}, {X: 3, Y: math.Inf(1)}, {X: 4, Y: 4}}}},
		Rules:  []Rule{{At: 2, Bad: true}},
		Bands:  []Band{{From: 2, To: 4}},
	}.HTML()
	assert.Contains(t, html, `class="line" d="M19 172 194.5 94h0M370 16h0"`, "the infinite point breaks the line")
	assert.Contains(t, html, `class="rule bad" d="M19 94H370"`)
	assert.Contains(t, html, `class="band" d="M194.5 172V16H370V172z"`)
}

func TestAxisReachesARuleAboveTheData(t *testing.T) {
	d := newDrawing(Chart{Series: []Series{{Points: []Point{{X: 1, Y: 1}}}}, Rules: []Rule{{At: 90}}})
	assert.Equal(t, 100.0, d.y.hi)
}

func TestLabelsMakeWay(t *testing.T) {
	html := Chart{X: Axis{Max: 100, Ticks: []Tick{{50, "first"}, {51, "second"}, {90, "third"}}}}.HTML()
	assert.Contains(t, html, "first")
	assert.NotContains(t, html, "second")
	assert.Contains(t, html, "third")
}

func TestAnyInputIsWellFormed(t *testing.T) {
	const s = "\"></svg><x>&\x00"
	for _, x := range []float64{0, -1, 1e-310, 1e299, math.MaxFloat64, math.Inf(-1), math.NaN()} {
		for _, a := range []Axis{{Label: s, Format: func(float64) string { return s }}, {Min: x, Max: 1}, {Max: x, Ticks: []Tick{{x, s}}}} {
			html := Chart{
				Title: s, Note: s, X: a, Y: a,
				Series: []Series{{Name: s, Points: []Point{{x, x, s, true}}, Dots: true, Fill: true}, {}},
				Rules:  []Rule{{At: x, Label: s}, {At: x, Label: s, Vertical: true}}, Bands: []Band{{x, x, s}},
			}.HTML()
			require.NoError(t, xml.NewDecoder(strings.NewReader(html)).Decode(new(struct{})), x)
			assert.NotRegexp(t, "NaN|Inf|<x>", html, x)
		}
	}
}
