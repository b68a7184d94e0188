package judge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/servermetrics"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// fullCache is the share of the KV cache from which its use is worth a mention.
const fullCache = 0.9

// withServerState adds to a breach of speed or reliability what the server's metrics showed at the time, if they showed strain.
func withServerState(v metrics.Verdict, r *metrics.Result, s measure.Stat) metrics.Verdict {
	m := s.Metric
	timed := m.Unit == measure.Nanos || m.Unit == measure.TokensPerSec || m.Unit == measure.RequestsPerSec || m.CoversFailures
	if v.Status != metrics.Fail || v.Metric == "" || r.ServerState == nil || !timed {
		return v
	}
	spells := Threshold{stat: s, limit: v.Limit, atLeast: m.HigherIsBetter}.badSpells(r, v)
	var seen []string
	if n := during(r, measure.Preemptions, spells).Increase; n > 0 {
		seen = append(seen, text.Count(int(n), "preemption"))
	}
	if use := during(r, measure.KVCacheUse, spells).Max; use >= fullCache {
		seen = append(seen, fmt.Sprintf("a KV cache up to %s%% full", text.Number(100*use, 3)))
	}
	if n := during(r, measure.ServerQueue, spells).Max; n >= 1 {
		seen = append(seen, "up to "+text.Count(int(n), "request")+" waiting")
	}
	if len(seen) > 0 {
		addDetail(&v, "around then the server had "+strings.Join(seen, ", "))
	}
	return v
}

type spell struct{ from, to time.Duration }

// badSpells are the times in which the breach came about, by their start.
func (t Threshold) badSpells(r *metrics.Result, v metrics.Verdict) (spells []spell) {
	if t.stat.Metric.Rate() && v.To > v.From {
		return []spell{{v.From, v.To}}
	}
	if t.stat.Metric == measure.ITL {
		t.stat.Metric = measure.Stall
	}
	m, requests := t.stat.Metric, measure.DueBetween(r, v.From, v.To).Requests
	for i := range requests {
		q := &requests[i]
		switch past, counts := t.isBreach(q); {
		case m.Rate() && t.stat.Covers(q), past && q.Failure != nil:
			spells = append(spells, spell{q.Due, q.Done})
		case !past || !counts:
		case m == measure.Stall:
			spells = append(spells, spell{q.SilenceAt, q.SilenceAt + q.Silence})
		case m == measure.TTFT:
			spells = append(spells, spell{q.Due, q.First})
		case m == measure.TPOT || m == measure.Speed:
			spells = append(spells, spell{q.First, q.Done})
		default:
			spells = append(spells, spell{q.Due, q.Done})
		}
	}
	slices.SortFunc(spells, func(a, b spell) int { return cmp.Compare(a.from, b.from) })
	return spells
}

// during merges the points of a server metric that overlap any of the spells.
func during(r *metrics.Result, m *measure.Metric, spells []spell) metrics.ServerPoint {
	series, err := measure.SeriesOf(r, m)
	if err != nil {
		return metrics.ServerPoint{}
	}
	var points []metrics.ServerPoint
	for _, p := range series.Points {
		for len(spells) > 0 && spells[0].to <= p.From {
			spells = spells[1:]
		}
		if len(spells) > 0 && spells[0].from <= p.To {
			points = append(points, p)
		}
	}
	return servermetrics.Merge(points...)
}
