package leaderboard

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// maxText bounds each message in a file.
const maxText = 300

// A Clock is what timed an entry. Figures from different clocks are never ranked together.
type Clock string

// The clocks.
const (
	Real    Clock = "real"
	Virtual Clock = "virtual"
)

// An Entry is one provider's part of one collection. It has no URL, and only text that a Result has made safe.
type Entry struct {
	Collection string `json:"collection"`
	// Time is when the collection began, on the real clock.
	Time     time.Time     `json:"time"`
	Provider string        `json:"provider"`
	Clock    Clock         `json:"clock"`
	Model    string        `json:"model,omitempty"`
	Price    metrics.Price `json:"price,omitzero"`
	Cells    []Outcome     `json:"cells"`
}

// An Outcome is what came of a cell. It has exactly one of LeftOut, CutShort and Figures.
type Outcome struct {
	Cell
	// LeftOut is the rate limit that ruled the cell out, and CutShort why the test did not finish it.
	LeftOut  string            `json:"left_out,omitempty"`
	CutShort string            `json:"cut_short,omitempty"`
	Figures  map[string]Figure `json:"figures,omitempty"`

	// Sent counts the measured requests that came to an end. Failure describes the first that failed.
	Sent    int    `json:"requests,omitempty"`
	Failed  int    `json:"failed,omitempty"`
	Failure string `json:"failure,omitempty"`
	// OutputTokens is the sum over the requests that succeeded.
	OutputTokens int      `json:"output_tokens,omitempty"`
	Warnings     []string `json:"warnings,omitempty"`
}

// A Figure has exactly one of Value, Infinite and Undefined.
type Figure struct {
	// Value is in nanoseconds or tokens a second.
	Value *float64 `json:"value,omitempty"`
	// Infinite says that failed requests decide a time.
	Infinite  bool   `json:"infinite,omitempty"`
	Undefined string `json:"undefined,omitempty"`
	Estimated bool   `json:"estimated,omitempty"`
}

// number is NaN where the figure is undefined or absent.
func (f Figure) number() float64 {
	switch {
	case f.Value != nil:
		return *f.Value
	case f.Infinite:
		return math.Inf(1)
	}
	return math.NaN()
}

// Summarize reduces a run of c. It is left out only if all its failures are 429s:
// beside any other they count as failures too, or one 429 would hide an outage.
func Summarize(c Cell, r *metrics.Result) Outcome {
	o := Outcome{Cell: c}
	var limited int
	var refusal string
	for i := range r.Requests {
		switch f := r.Requests[i].Failure; {
		case f == nil:
			o.OutputTokens += r.Requests[i].OutputTokens
		case f.Kind == metrics.FailureInterrupted:
			continue
		case f.Kind == metrics.FailureRateLimited:
			limited++
			refusal = cmp.Or(refusal, f.Message)
		default:
			o.Failed++
			o.Failure = cmp.Or(o.Failure, text.Cut(f.String(), maxText))
		}
		o.Sent++
	}
	if o.Failed > 0 {
		o.Failed += limited
	}
	switch {
	case r.Incomplete != "":
		o.CutShort = text.Cut(r.Incomplete, maxText)
		return o
	case o.Failed == 0 && limited > 0:
		why := fmt.Sprintf("status 429 for %d of %d requests: %s", limited, o.Sent, refusal)
		return Outcome{Cell: c, LeftOut: text.Cut(strings.TrimSuffix(why, ": "), maxText)}
	}
	o.Figures = map[string]Figure{}
	for _, m := range Metrics {
		o.Figures[m.Key] = figureOf(m.Stat, r)
	}
	for _, w := range r.Warnings {
		if w.Kind != metrics.WarningBundled { // most providers bundle tokens, and it changes none of these figures
			o.Warnings = append(o.Warnings, text.Cut(w.Text, maxText))
		}
	}
	return o
}

func figureOf(s measure.Stat, r *metrics.Result) Figure {
	v, err := s.Of(r)
	if err = cmp.Or(err, v.Partial); err != nil {
		return Figure{Undefined: text.Cut(err.Error(), maxText)}
	}
	if math.IsInf(v.X, 0) {
		return Figure{Infinite: true}
	}
	return Figure{Value: &v.X, Estimated: v.Estimated}
}

func (e *Entry) outcome(c Cell) (Outcome, bool) {
	if i := slices.IndexFunc(e.Cells, func(o Outcome) bool { return o.Cell == c }); i >= 0 {
		return e.Cells[i], true
	}
	return Outcome{}, false
}

// validate finds what would otherwise be read as a zero, and win.
func (e *Entry) validate() error {
	switch {
	case e.Collection == "" || e.Provider == "" || e.Time.IsZero() || len(e.Cells) == 0:
		return errors.New("it lacks its collection, time, provider or cells")
	case e.Clock != Real && e.Clock != Virtual:
		return errors.New(`its clock is neither "real" nor "virtual"`)
	}
	var seen []Cell
	for _, o := range e.Cells {
		if !slices.Contains(Cells, o.Cell) || slices.Contains(seen, o.Cell) {
			return fmt.Errorf("cell %s is unknown or repeated", o.Name())
		}
		if err := o.validate(); err != nil {
			return fmt.Errorf("cell %s %w", o.Name(), err)
		}
		seen = append(seen, o.Cell)
	}
	return measure.ValidPrice(e.Price)
}

func (o Outcome) validate() error {
	switch {
	case !one(o.LeftOut != "", o.CutShort != "", o.Figures != nil):
		return errors.New("needs either figures or one reason for having none")
	case o.Failed < 0 || o.Failed > o.Sent || o.Sent > o.Requests() || o.OutputTokens < 0 ||
		o.Figures != nil && o.Sent == 0 || (o.Failed > 0) != (o.Failure != ""):
		return errors.New("has counts that do not add up")
	case o.Figures == nil:
		return nil
	}
	for _, m := range Metrics {
		f := o.Figures[m.Key]
		if !one(f.Value != nil, f.Infinite, f.Undefined != "") || f.number() < 0 || f.Infinite && m.Stat.Metric.HigherIsBetter {
			return fmt.Errorf("has no usable %s", m.Key)
		}
	}
	return nil
}

func one(a, b, c bool) bool { return a != b != c && (!a || !b) }
