package judge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/store"
	"github.com/streamslo/streamslo/perftest/metrics"
)

type pieces = map[measure.PieceKey]store.Number

func piecesOf(r *metrics.Result, s measure.Stat, val measure.Value) pieces {
	all := pieces{}
	for _, p := range measure.PiecesBehind(r, s, val) {
		all[p.Key] = store.Number{X: p.X, Duration: s.Metric.PieceUnit() == measure.Nanos}
	}
	return all
}

// growth names the piece that grew most, or returns "" if either side's are not known.
func growth(m *measure.Metric, was, now pieces) string {
	if len(was) == 0 || len(now) == 0 {
		return ""
	}
	grown := func(k measure.PieceKey) float64 { return now[k].X - was[k].X }
	most := slices.MaxFunc(slices.Sorted(maps.Keys(now)), func(a, b measure.PieceKey) int { return cmp.Compare(grown(a), grown(b)) })
	if grown(most) <= 0 {
		return ""
	}
	return fmt.Sprintf("%q grew most, from %s to %s a request", most.String(), m.PieceUnit().Format(was[most].X), m.PieceUnit().Format(now[most].X))
}
