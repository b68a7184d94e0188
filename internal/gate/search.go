package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/load"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/setting"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

// rateStep is how close the search for a rate comes.
const rateStep = 0.02

// A Search is the outcome of a search for capacity.
type Search struct {
	// Capacity is the highest load that passed, and Best the run at it. They are 0 and nil if none is known.
	Capacity  float64
	Best      *metrics.Result
	AtCeiling bool
	// Deciding is the run whose verdicts are the call's: Best, or else the last. The others are exploratory.
	Deciding *metrics.Result
	// Runs are all that were made, by rising load.
	Runs []*metrics.Result
}

// Search finds the highest load in a range at which the SLOs hold.
// If the input is refused it returns an error, beside the runs that it had made.
func (g *Gate) Search(ctx context.Context, t spec.Target, s engine.Scenario, lowest, to spec.Load, slos []spec.SLO) (found Search, err error) {
	session, from := g.Session(t, s, slos), load.Of(lowest)
	span, err := load.Ramp(from, load.Of(to))
	switch {
	case err != nil:
		err = fmt.Errorf("Capacity: the two loads %w", err)
	case len(slos) == 0:
		err = errors.New("Capacity has no SLO to search with: give one such as assertions.TTFT().P(90).AtMost(time.Second)")
	case span.From > span.To:
		err = fmt.Errorf("%v: the range runs from %v down to %v: give the lower load first", setting.Capacity, from, to)
	case from.Closed() && s.Requests > 0 && float64(s.Requests) < span.To:
		err = fmt.Errorf("%v is %d, too few to occupy %v: raise it, or set %v instead", setting.Requests, s.Requests, to, setting.Duration)
	default:
		err = session.OpenCurve(ctx, s, []spec.Load{lowest, load.As[spec.Load](from.At(span.To))})
	}
	if err != nil {
		return found, err
	}

	var failed []float64 // the loads that did not pass, the lowest last
	rerun := map[float64]bool{}
	for level := span.From; level > 0; {
		s.Load = load.As[spec.Load](from.At(level))
		r, err := session.step(ctx, s, !from.Closed())
		if err != nil {
			return Search{Runs: found.Runs}, err
		}
		r.Test.Exploratory = true
		found.Runs = append(found.Runs, r)
		again := rerun[level]
		if again {
			failed = failed[:len(failed)-1]
		}
		if r.Passed() {
			found.Capacity, found.Best = level, r
		} else if again || judge.ReflectsServer(r) {
			failed = append(failed, level)
		} else {
			found.Capacity, found.Best = 0, nil
			break
		}
		var lowestFailed float64
		if len(failed) > 0 {
			lowestFailed = failed[len(failed)-1]
		}
		// On the real clock one slow spell can fail a load, so the failure that bounds the answer is run again.
		level = nextLevel(found.Capacity, lowestFailed, span.To, from.Closed())
		if level == 0 && !r.Virtual && !rerun[lowestFailed] {
			level, rerun[lowestFailed] = lowestFailed, true
		}
	}
	found.AtCeiling = found.Capacity == span.To
	found.Deciding = cmp.Or(found.Best, found.Runs[len(found.Runs)-1])
	found.Deciding.Test.Exploratory = false
	slices.SortStableFunc(found.Runs, func(a, b *metrics.Result) int { return cmp.Compare(measure.Level(a), measure.Level(b)) })
	return found, nil
}

// nextLevel is the load to try after the highest that held and the lowest that broke, or 0 to end.
func nextLevel(held, broke, ceiling float64, whole bool) float64 {
	switch {
	case held == 0 || held == ceiling:
		return 0
	case broke == 0:
		return min(2*held, ceiling)
	case whole && broke-held > 1:
		return math.Floor((held + broke) / 2)
	case !whole && broke > held*(1+rateStep):
		rounded, _ := strconv.ParseFloat(text.Number((held+broke)/2, 4), 64)
		return rounded
	}
	return 0
}
