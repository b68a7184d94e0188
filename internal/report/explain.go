package report

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/report/page"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// piecesShown is how many rows an explanation has at most.
const piecesShown = 8

// An explanation says where the time or the money of a failed SLO went.
type explanation struct {
	title string
	table page.Table
}

// explanations has one for each failed SLO that has pieces, but none twice.
func explanations(r *metrics.Result) (all []explanation) {
	for _, b := range breaches(r) {
		pieces, n := measure.Pieces(b.result, b.stat, b.past)
		unit := b.stat.Metric.PieceUnit()
		if len(pieces) == 0 || len(pieces) == 1 && !measure.HasTies(r) && unit == measure.Nanos {
			continue
		}
		e := explanation{table: pieceTable(pieces, unit)}
		switch unit {
		case measure.Nanos:
			e.title = fmt.Sprintf("where the time went, on average, in the %s past the limit on %s", text.Count(n, "request"), b.Name)
		case measure.Dollars:
			e.title = fmt.Sprintf("where the money went, for each of %s", text.Count(n, "request"))
		default:
			e.title = fmt.Sprintf("the calls for each of %s", text.Count(n, "request"))
		}
		if !slices.ContainsFunc(all, func(other explanation) bool { return reflect.DeepEqual(other.table, e.table) }) {
			all = append(all, e)
		}
	}
	return all
}

func pieceTable(pieces []measure.Piece, unit measure.Unit) page.Table {
	t := page.Table{Head: []string{"Part", "Mean", "Share", "Calls"}, Align: "lrrw"}
	var total, rest float64
	for _, p := range pieces {
		total += p.X
	}
	add := func(name string, x float64, note string) {
		t.Rows = append(t.Rows, page.Row{Cells: []string{name, unit.Format(x), fmt.Sprintf("%.0f%%", 100*x/total), note}})
	}
	for i, p := range pieces {
		switch {
		case i >= piecesShown || unit == measure.Nanos && p.X < total/200:
			rest += p.X
		case p.Calls > 0:
			add(p.Key.String(), p.X, fmt.Sprintf("%s, each about %d tokens in and %d out", text.Count(p.Calls, "call"), p.Input/p.Calls, p.Output/p.Calls))
		default:
			add(p.Key.String(), p.X, "")
		}
	}
	if rest >= total/200 {
		add("The rest", rest, "")
	}
	return t
}

func (e explanation) heading() string { return strings.ToUpper(e.title[:1]) + e.title[1:] }
