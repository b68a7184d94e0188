package judge

import (
	"errors"
	"fmt"
	"math"

	"github.com/streamslo/streamslo/internal/baseline"
	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A Baseline bounds how much worse a statistic may be than it is in a file.
type Baseline struct {
	Stat      measure.Stat
	Path      string
	Tolerance float64
}

func (b Baseline) validate() error {
	if err := b.Stat.Validate(); err != nil {
		return err
	}
	if b.Path == "" {
		return errors.New(`the baseline's path is empty: give a file such as "testdata/chat.baseline.json"`)
	}
	return validTolerance(b.Tolerance)
}

func (b Baseline) difference() Difference {
	return Difference{Stat: b.Stat, Tolerance: b.Tolerance, Relative: true}
}

// Check judges r against the file.
func (b Baseline) Check(r *metrics.Result) metrics.Verdict {
	v := start(b.Stat)
	if err := b.validate(); err != nil {
		return unsure(v, err.Error())
	}
	v.Want = "a baseline"
	if _, ok := usable(&v, b.Stat, r); !ok {
		return v
	}
	stored, err := b.stored(r)
	switch {
	case err != nil:
		v.Status, v.Detail = metrics.Fail, err.Error()
		return v
	case r.StoppedEarly:
		return unsure(v, "the run stopped early, so it is not the baseline's scenario: drop StopWhenDecided")
	}
	return guarded(r, func(r *metrics.Result) metrics.Verdict { return b.compare(r, stored) })
}

func (b Baseline) stored(r *metrics.Result) ([]infer.Run, error) {
	f, err := baseline.Read(b.Path)
	if err != nil {
		return nil, err
	}
	var runs []baseline.Run
	if err = f.Matches(r); err == nil {
		runs, err = f.Runs(b.Stat.Name(), b.Stat.Metric.Unit == measure.Nanos)
	}
	if err != nil {
		return nil, fmt.Errorf("baseline %s %w", b.Path, err)
	}
	return inferRuns(runs), nil
}

func inferRuns(runs []baseline.Run) []infer.Run {
	all := make([]infer.Run, len(runs))
	for i, run := range runs {
		all[i] = infer.Run{Value: run.Value.X, StdErr: run.StdErr.X}
	}
	return all
}

// run adds to a value its sampling error, where one can be estimated.
func (b Baseline) run(val measure.Value) infer.Run {
	run := infer.Run{Value: val.X}
	switch {
	case val.Sorted == nil:
	case b.Stat.Kind == measure.Percentile:
		run.StdErr = infer.QuantileRun(val.Sorted, b.Stat.Q).StdErr
	case b.Stat.Kind == measure.Mean:
		run.StdErr = infer.MeanRun(val.Sorted).StdErr
	}
	return run
}

func (b Baseline) compare(r *metrics.Result, stored []infer.Run) metrics.Verdict {
	v, d := start(b.Stat), b.difference()
	val, ok := usable(&v, b.Stat, r)
	if !ok {
		return v
	}
	var c infer.Change
	if r.Virtual {
		c = infer.Exact(stored[len(stored)-1].Value, val.X, d.rule())
	} else {
		c = infer.Baseline(stored, b.run(val), d.rule())
	}
	d.report(&v, c, "baseline", r.Virtual)

	moreRuns := func(n int) string {
		return fmt.Sprintf("it needs %d stored runs and has %d: run with PERFTEST_UPDATE=1 and -count=%d", n, len(stored), n-len(stored))
	}
	switch {
	case c.Decision != infer.Undecided || r.Virtual:
	case len(stored) < infer.MinRuns:
		addDetail(&v, moreRuns(infer.MinRuns))
	case c.Runs > len(stored):
		addDetail(&v, moreRuns(c.Runs))
	case c.BetweenRuns:
		addDetail(&v, "runs differ too much for this tolerance, and more requests cannot help: delete the file and record it on a quiet machine, widen it, or use perftest.Compare")
	case c.Factor > 0:
		v.Needs = int(math.Ceil(c.Factor * float64(len(r.Requests))))
		addDetail(&v, "it needs about "+text.Count(v.Needs, "request")+" a run, in the baseline too")
	default:
		addDetail(&v, "more samples are unlikely to decide it")
	}
	describe(&v, r, b.Stat, val)
	return v
}

// Baselines returns those of slos that compare with a file.
func Baselines[S SLO](slos []S) (all []Baseline) {
	for _, slo := range slos {
		if b := unwrap(slo).baseline; b != nil {
			all = append(all, *b)
		}
	}
	return all
}
