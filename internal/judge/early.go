package judge

import (
	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

// A runningTest decides one SLO from requests taken one by one, in order of issue.
type runningTest struct {
	Threshold
	sequential        *infer.Sequential // nil where no breach, or any number, is allowed
	samples, breaches int
	decision          infer.Decision
}

func (t Threshold) newTest() *runningTest {
	x := &runningTest{Threshold: t}
	switch allowed, counted := t.allowedShare(); {
	case counted && allowed >= 1:
		x.decision = infer.Pass
	case counted && allowed > 0:
		x.sequential = infer.NewSequential(allowed, t.level())
	}
	return x
}

// strict reports whether a single request past the limit fails the SLO.
func (t Threshold) strict() bool {
	s := t.stat
	allowed, counted := t.allowedShare()
	return counted && allowed == 0 || t.atLeast && s.Kind == measure.Min || !t.atLeast && (s.Kind == measure.Max || s.Q == 100)
}

func (x *runningTest) add(q *metrics.Request) {
	past, counts := x.isBreach(q)
	if !counts || x.decision != infer.Undecided {
		return
	}
	x.samples++
	if past {
		x.breaches++
	}
	switch {
	case x.sequential != nil:
		x.decision = x.sequential.Add(past)
	case past && x.strict():
		x.decision = infer.Fail
	}
}

// A Decider watches a run and says when all its SLOs are decided. It looks only at the finished
// prefix in order of issue: fast requests finish first, and would flatter a bad system.
// It is not safe for concurrent use.
type Decider struct {
	tests   []*runningTest
	needAll int // counts the SLOs that need the whole run
	next    int
	waiting map[int]metrics.Request
	steady  *steadiness // nil in a closed loop, which is under its full load from the start
	// OnlyFail lets only a failure end the run.
	OnlyFail bool
}

// NewDecider starts to watch valid SLOs.
func NewDecider(slos []spec.SLO, openLoop bool) *Decider {
	d := &Decider{waiting: map[int]metrics.Request{}}
	if openLoop {
		d.steady = new(steadiness)
	}
	for _, slo := range slos {
		if t, ok := slo.(Threshold); ok {
			d.tests = append(d.tests, t.newTest())
		} else if !isNoWarnings(slo) {
			d.needAll++
		}
	}
	return d
}

// Add takes a finished request, and reports whether the run can end.
func (d *Decider) Add(q *metrics.Request) bool {
	if d.needAll > 0 || len(d.tests) == 0 {
		return false
	}
	d.waiting[q.ID] = *q
	for q, ok := d.waiting[d.next]; ok; q, ok = d.waiting[d.next] {
		for _, t := range d.tests {
			t.add(&q)
		}
		if d.steady != nil {
			d.steady.add(&q)
		}
		delete(d.waiting, d.next)
		d.next++
	}
	failed := false
	for _, t := range d.tests {
		if t.decision == infer.Undecided {
			return false
		}
		failed = failed || t.decision == infer.Fail
	}
	return failed || !d.OnlyFail && (d.steady == nil || d.steady.settled())
}

// neverPassEarly warns of each SLO that needs the whole run, and so kept StopWhenDecided from ending it.
func neverPassEarly(r *metrics.Result, slos []spec.SLO, verdicts []metrics.Verdict) (warnings []metrics.Warning) {
	if !r.Scenario.StopWhenDecided || r.StoppedEarly || r.Incomplete != "" {
		return nil
	}
	for i, slo := range slos {
		if isNoWarnings(slo) {
			continue
		}
		if t, ok := slo.(Threshold); ok && t.validate() == nil {
			x := t.newTest()
			if x.sequential != nil || x.decision == infer.Pass || t.strict() && verdicts[i].Status == metrics.Fail {
				continue
			}
		}
		warnings = append(warnings, measure.Warningf(metrics.WarningEarlyStop, "%s can never pass early, so it kept the run going to its ceiling: "+
			"only built-in SLOs on a percentile, %v or %v can, if they allow some breaches and are given as they are", verdicts[i].Name, measure.ErrorRate, measure.Goodput))
	}
	return warnings
}
