package judge

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/store"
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

// Judge compares r with the file at b.Path, which it gets from read.
func (b Baseline) Judge(r *metrics.Result, read func(path string) (*store.Baseline, error)) metrics.Verdict {
	v := newVerdict(b.Stat)
	if err := b.validate(); err != nil {
		return inconclusive(v, metrics.ReasonInvalid, err.Error())
	}
	if b.isRecording(r) {
		return b.fitToRecord(r)
	}
	v.Want = "a baseline"
	if _, ok := usable(&v, b.Stat, r); !ok {
		return v
	}
	f, err := read(b.Path)
	var stored []store.Run
	if err == nil {
		stored, err = b.stored(f, r)
	}
	switch {
	case err != nil:
		v.Status, v.Reason, v.Detail = metrics.Fail, metrics.ReasonBaseline, err.Error()
		return v
	case r.StoppedEarly:
		return inconclusive(v, metrics.ReasonStoppedEarly, "the run stopped early, so it is not the baseline's scenario: drop Scenario.StopWhenDecided")
	}
	// An older version stored only the value, and took a stage's rates over the span of its requests.
	older := stored[len(stored)-1].Tokens.X == 0
	if older {
		r = new(*r)
		r.StageSpans = nil
	}
	if v = guarded(r, func(r *metrics.Result) metrics.Verdict { return b.compare(r, inferRuns(stored)) }); v.Status != metrics.Pass {
		return withServerState(v, r, b.Stat)
	}
	val, _ := b.Stat.Of(r)
	base, now := storedProfile(stored, r.Virtual), profileOf(r, b.Stat, val.X)
	if older {
		// Nothing is known of how its replies looked, so only a figure that has moved is questioned.
		gain := -b.difference().change(base.value, now.value).Estimate
		if gain == 0 || !r.Virtual && gain <= b.Tolerance {
			now.buffering = ""
		}
		if asked := meanLimit(r, b.Stat); gain > b.Tolerance && now.tokens.Value < asked/2 {
			base.tokens.Value = asked
		}
	}
	return b.difference().alike(v, base, now)
}

func storedProfile(runs []store.Run, virtual bool) (p profile) {
	if virtual {
		runs = runs[len(runs)-1:]
	}
	var lengths []float64
	for _, run := range runs {
		p.value += run.Value.X / float64(len(runs))
		p.paced += cmp.Or(run.Paced.X, run.Value.X) / float64(len(runs))
		if run.Tokens.X > 0 {
			lengths = append(lengths, run.Tokens.X)
		}
	}
	if len(lengths) > 0 {
		p.tokens = infer.MeanRun(lengths)
	}
	return p
}

func meanLimit(r *metrics.Result, s measure.Stat) float64 {
	var sum, n float64
	for i := range r.Requests {
		if q := &r.Requests[i]; s.Covers(q) {
			sum, n = sum+float64(q.AskedOutput), n+1
		}
	}
	return sum / n
}

func (b Baseline) stored(f *store.Baseline, r *metrics.Result) ([]store.Run, error) {
	var runs []store.Run
	err := f.Matches(r)
	if err == nil {
		runs, err = f.Runs(b.Stat.Name(), b.Stat.Metric.Unit == measure.Nanos)
	}
	if err != nil {
		return nil, fmt.Errorf("baseline %s %w", b.Path, err)
	}
	return runs, nil
}

func inferRuns(runs []store.Run) []infer.Run {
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
	v, d := newVerdict(b.Stat), b.difference()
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
		v.Reason = metrics.ReasonTooFewSamples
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
	addCaveats(&v, r, b.Stat, val)
	return v
}

// Baselines yields those of slos that are or embed a Baseline, each with its index.
func Baselines[S SLO](slos []S) iter.Seq2[int, Baseline] {
	return func(yield func(int, Baseline) bool) {
		for i, slo := range slos {
			if b := embedded(slo).baseline; b != nil && !yield(i, *b) {
				return
			}
		}
	}
}
