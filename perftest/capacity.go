package perftest

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/streamslo/streamslo/internal/callsite"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Sweep runs the scenario at each of the loads, in place of its own, as subtests that are judged
// as by [Run]. One budget covers them all. It returns the runs that -run did not leave out.
func Sweep(t *testing.T, target Target, s Scenario, loads []Load, slos ...SLO) []*Result {
	t.Helper()
	j := newJob(t)
	defer j.close()
	sd, err := j.openCurve(target, s, loads, slos)
	if err != nil {
		refuse(t, j, s, err)
		return nil
	}
	var curve []*Result
	whole := j.test
	for _, s.Load = range loads {
		t.Run(subtestName(Scenario{Load: s.Load}), func(t *testing.T) {
			t.Helper()
			j.test.Name, j.test.Rerun = t.Name(), strings.Replace(whole.Rerun, callsite.Rerun(j.t), callsite.Rerun(t), 1)
			r, err := sd.step(t, s, slos, false)
			if r == nil {
				refuse(t, j, s, err)
			}
			curve = append(curve, r)
			conclude(t, r, curve)
		})
	}
	return curve
}

// A Curve is the outcome of a search for capacity.
type Curve struct {
	// Capacity is the highest number of users, or of requests a second, at which all the SLOs held.
	// It is 0 if they held nowhere or the search was cut short.
	Capacity float64
	// AtCeiling says that they held at the top of the range, so the true capacity may be higher.
	AtCeiling bool
	// Best is the run at Capacity, or nil.
	Best *Result
	// CostPerMtokOut is that of Best, or NaN where that is undefined, as with no price.
	CostPerMtokOut float64
	// Runs are all that were made, by rising load.
	Runs []*Result
}

// capacityStep is how close the search for a rate comes.
const capacityStep = 0.02

// Capacity searches from one load to another of the same kind, such as Poisson(1) to Poisson(200),
// for the highest at which all the SLOs hold: to the user, or to within 2% of the rate. They
// replace the scenario's own load, and the options of from apply. One budget covers the search.
//
// The load doubles until an SLO does not pass, and is then bisected, so SLOs that break at one
// load are taken to break at all higher ones. A rate passes only if latency was not clearly rising,
// in a run that lasted at least two replies: stop by Duration, long enough for a queue to show.
// The test fails if the SLOs hold nowhere or the search is cut short; assert on the Curve for more.
func Capacity(t testing.TB, target Target, s Scenario, from, to Load, slos ...SLO) Curve {
	t.Helper()
	j := newJob(t)
	defer j.close()
	c := Curve{CostPerMtokOut: math.NaN()}
	var sd *side
	seg, err := span(from, to)
	switch {
	case err != nil:
		err = fmt.Errorf("Capacity's from and to %w", err)
	case len(slos) == 0:
		err = errors.New("Capacity has no SLO to search with: give one such as assertions.TTFT().P(90).AtMost(time.Second)")
	case seg.From > seg.To:
		err = fmt.Errorf("Capacity's range runs from %v down to %v: give the lower load first", from, to)
	case from.shape.Closed() && s.Requests > 0 && float64(s.Requests) < seg.To:
		err = fmt.Errorf("Scenario.Requests is %d, too few to occupy %v: raise it, or set Scenario.Duration instead", s.Requests, to)
	default:
		sd, err = j.openCurve(target, s, []Load{from, from.at(seg.To)}, slos)
	}

	var last *Result
	var broke float64 // the lowest load that did not pass
	for level := seg.From; err == nil && level > 0; level = nextLevel(c.Capacity, broke, seg.To, from.shape.Closed()) {
		s.Load = from.at(level)
		r, stepErr := sd.step(t, s, slos, !from.shape.Closed())
		if r == nil {
			err = stepErr
			break
		}
		r.Test.Exploratory = true
		last, c.Runs = r, append(c.Runs, r)
		if r.Passed() {
			c.Capacity, c.Best = level, r
		} else if broke = level; !judge.Telling(r) {
			c.Capacity, c.Best = 0, nil
			break
		}
	}
	if err != nil {
		for _, r := range c.Runs {
			publish(t, r, c.Runs)
		}
		refuse(t, j, s, err)
		return Curve{CostPerMtokOut: math.NaN()}
	}
	c.finish(t, cmp.Or(c.Best, last), seg.To)
	return c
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
	case !whole && broke > held*(1+capacityStep):
		rounded, _ := strconv.ParseFloat(text.Number((held+broke)/2, 4), 64)
		return rounded
	}
	return 0
}

// finish reports the search. deciding is the run whose verdicts are the test's.
func (c *Curve) finish(t testing.TB, deciding *Result, ceiling float64) {
	t.Helper()
	level := func(r *Result) float64 { return float64(r.Scenario.Users) + r.Scenario.Rate }
	slices.SortFunc(c.Runs, func(a, b *Result) int { return cmp.Compare(level(a), level(b)) })
	deciding.Test.Exploratory = false

	summary := "no capacity was found"
	if len(c.Runs) == 1 {
		summary += ", as the search ends if its lowest load does not pass: for an SLO that lacks samples there, or that improves with load as cost does, start higher"
	}
	if c.Best != nil {
		summary = "capacity: " + c.Best.Scenario.Load
		if v, err := measure.CostPerMtokOut.Stat(measure.Total).Of(c.Best); err == nil {
			c.CostPerMtokOut = v.X
			summary += ", at " + measure.Dollars.Format(v.X) + " a million output tokens"
		}
		if c.AtCeiling = c.Capacity == ceiling; c.AtCeiling {
			summary += " (the top of the range, so it may be higher)"
		}
	}
	for _, r := range c.Runs {
		outcome := "pass"
		if i := slices.IndexFunc(r.Verdicts, func(v metrics.Verdict) bool { return v.Status != metrics.Pass }); i >= 0 {
			v := r.Verdicts[i]
			outcome = fmt.Sprintf("%v: %s %s, want %s", v.Status, v.Name, v.Got, v.Want)
		}
		summary += "\n" + text.Clean(fmt.Sprintf("%*s  %s", len(c.Runs[len(c.Runs)-1].Scenario.Load)+4, r.Scenario.Load, outcome))
		if r != deciding {
			publish(t, r, c.Runs)
		}
	}
	t.Logf("%s", summary)
	conclude(t, deciding, c.Runs)
}

// openCurve is openOne for a job that runs the scenario at several loads.
func (j *job) openCurve(target Target, s Scenario, loads []Load, slos []SLO) (*side, error) {
	if len(loads) == 0 {
		return nil, errors.New("Sweep has no loads: give a list such as []perftest.Load{perftest.Users(1), perftest.Users(8)}")
	}
	if len(judge.Baselines(slos)) > 0 {
		return nil, errors.New("a baseline belongs to one load: give that SLO to Run")
	}
	for _, s.Load = range loads {
		if err := s.validate(); err != nil {
			return nil, err
		}
	}
	j.test.Curve = j.test.Name + " " + rand.Text()[:8]
	return j.openOne(target, s, slos)
}

// step makes and judges one run of a curve. With sustain, it must also show that the server kept up with its rate.
func (sd *side) step(t testing.TB, s Scenario, slos []SLO, sustain bool) (*Result, error) {
	p := judged(s, slos)
	if p.decider != nil && sustain {
		p.decider.OnlyFail = true // near capacity a queue grows too slowly for the first requests to show it
	}
	if sd.link != nil { // the server outlives the step, and so does its prefix cache
		salt := sd.link.salt(s.Seed)
		p.salt, p.tag, sd.warm = &salt, tag(salt), false
	}
	r, err := sd.run(t, s, p)
	if r == nil {
		return nil, err
	}
	if r = sd.job.judge(r, slos); sustain && r.Passed() {
		if v := judge.Sustained(r); v.Status != metrics.Pass {
			r.Verdicts = append(r.Verdicts, v)
		}
	}
	return r, err
}
