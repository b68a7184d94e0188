package leaderboard

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/streamslo/streamslo/perftest/metrics"
)

const day = 24 * time.Hour

// A Query chooses a ranking.
type Query struct {
	Cell   Cell
	Metric Metric
	// Clock, if empty, is Real unless the history has only virtual entries.
	Clock Clock
	// The average is over the collections in the Days that end at Until.
	Until time.Time
	Days  int
}

// A Board is a history, as a Query sees it.
type Board struct {
	Query
	unread []string
	// entries are those on the clock, up to Until. The others are counted.
	entries           []Entry
	otherClock, later int
}

// Board applies q.
func (h History) Board(q Query) Board {
	if q.Clock == "" {
		q.Clock = Real
		if len(h.Entries) > 0 && !slices.ContainsFunc(h.Entries, func(e Entry) bool { return e.Clock == Real }) {
			q.Clock = Virtual
		}
	}
	b := Board{Query: q, unread: h.Unread}
	for _, e := range h.Entries {
		switch {
		case e.Clock != q.Clock:
			b.otherClock++
		case e.Time.After(q.Until):
			b.later++
		default:
			b.entries = append(b.entries, e)
		}
	}
	return b
}

// last returns the entries of the last days.
func (b Board) last(days int) []Entry {
	from := b.Until.Add(-time.Duration(days) * day)
	if i := slices.IndexFunc(b.entries, func(e Entry) bool { return e.Time.After(from) }); i >= 0 {
		return b.entries[i:]
	}
	return nil
}

// A standing is one provider's record in a cell, over the days of the average.
type standing struct {
	provider string
	// models are all that it ran, the latest last. price is the latest.
	models []string
	price  metrics.Price
	// rank is 0 for a provider that has none, and average NaN for one with no figure.
	rank      int
	average   float64
	estimated bool

	// Of its collections, figures gave one. The others that reached the cell each gave a reason.
	collections, figures         int
	leftOut, cutShort, undefined []string

	sent, failed, outputTokens int
	failure                    string

	// warnings are those of the latest collection that had any, which began at warned.
	warnings []string
	warned   time.Time
}

// unreliable keeps a provider from being ranked on its successes: a median, and
// still more the fast end of throughput, can look well while many requests fail.
func (s *standing) unreliable() bool { return 10*s.failed > s.sent }

func (s *standing) rankable() bool {
	return s.figures > 0 && !math.IsInf(s.average, 0) && !s.unreliable()
}

func (s *standing) add(e Entry, q Query) {
	s.collections++
	s.price = cmp.Or(e.Price, s.price)
	if e.Model != "" {
		s.models = append(slices.DeleteFunc(s.models, func(m string) bool { return m == e.Model }), e.Model)
	}
	o, ok := e.outcome(q.Cell)
	if !ok {
		return
	}
	s.sent, s.failed, s.outputTokens = s.sent+o.Sent, s.failed+o.Failed, s.outputTokens+o.OutputTokens
	s.failure = cmp.Or(o.Failure, s.failure)
	if len(o.Warnings) > 0 {
		s.warnings, s.warned = o.Warnings, e.Time
	}
	switch f := o.Figures[q.Metric.Key]; {
	case o.LeftOut != "":
		s.leftOut = append(s.leftOut, o.LeftOut)
	case o.CutShort != "":
		s.cutShort = append(s.cutShort, o.CutShort)
	case f.Undefined != "":
		s.undefined = append(s.undefined, f.Undefined)
	default:
		s.figures++
		s.average += f.number()
		s.estimated = s.estimated || f.Estimated
	}
}

// standings lists the ranked providers from the best, then the others that have a figure, then the rest.
func (b Board) standings() []*standing {
	var all []*standing
	for _, e := range b.last(b.Days) {
		i := slices.IndexFunc(all, func(s *standing) bool { return s.provider == e.Provider })
		if i < 0 {
			i, all = len(all), append(all, &standing{provider: e.Provider})
		}
		all[i].add(e, b.Query)
	}
	for _, s := range all {
		s.average /= float64(s.figures)
	}

	m, sign := b.Metric.Stat.Metric, 1.0
	if m.HigherIsBetter {
		sign = -1
	}
	group := func(s *standing) int { return slices.Index([]bool{s.rankable(), s.figures > 0, true}, true) }
	slices.SortFunc(all, func(x, y *standing) int {
		return cmp.Or(cmp.Compare(group(x), group(y)), cmp.Compare(sign*x.average, sign*y.average), cmp.Compare(x.provider, y.provider))
	})
	for i, s := range all {
		if !s.rankable() {
			break
		}
		// Figures that are shown the same share a rank.
		s.rank = i + 1
		if i > 0 && m.Unit.Format(s.average) == m.Unit.Format(all[i-1].average) {
			s.rank = all[i-1].rank
		}
	}
	return all
}
