package judge

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/streamslo/streamslo/internal/baseline"
	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Update is All for valid SLOs, except that it writes r into the baselines instead of comparing
// with them. It writes nothing unless every other verdict is a pass.
func Update[S SLO](r *metrics.Result, slos []S) *metrics.Result {
	standIns := make([]SLO, len(slos))
	var at []int
	for i, slo := range slos {
		standIns[i] = slo
		if b := unwrap(slo).baseline; b != nil {
			standIns[i], at = recordable{*b}, append(at, i)
		}
	}
	judged := All(r, standIns)
	if !judged.Passed() {
		for _, i := range at {
			if v := judged.Verdicts[i]; v.Status == metrics.Pass {
				judged.Verdicts[i] = unsure(v, "baseline not written: the rest of the run must pass first")
			}
		}
		return judged
	}

	byPath := map[string][]int{}
	for _, i := range at {
		path := unwrap(slos[i]).baseline.Path
		byPath[path] = append(byPath[path], i)
	}
	for path, members := range byPath {
		f, err := open(path, r)
		notes := map[string]string{}
		for _, i := range members {
			// Two tolerances on one statistic must not store its run twice.
			if b := unwrap(slos[i]).baseline; err == nil && notes[b.Stat.Name()] == "" {
				notes[b.Stat.Name()] = b.add(f, r)
			}
		}
		if err == nil {
			err = f.Write(path)
		}
		for _, i := range members {
			v := &judged.Verdicts[i]
			if v.Detail = "written to " + path + notes[v.Name]; err != nil {
				v.Status, v.Detail = metrics.Fail, err.Error()
			}
		}
	}
	return judged
}

// open returns the file to add r to: the one at path if it is for such runs, or else a new one.
func open(path string, r *metrics.Result) (*baseline.File, error) {
	f, err := baseline.Read(path)
	if errors.Is(err, baseline.ErrNewer) || errors.Is(err, baseline.ErrForeign) {
		return nil, err
	}
	if err != nil || f.Matches(r) != nil {
		f = baseline.New(r)
	}
	return f, nil
}

// add stores r's value in f, and says how many runs f now has of it.
func (b Baseline) add(f *baseline.File, r *metrics.Result) string {
	val, _ := b.Stat.Of(r) // recordable has checked it
	name, duration, run := b.Stat.Name(), b.Stat.Metric.Unit == measure.Nanos, b.run(val)
	entry := baseline.Run{Value: baseline.Number{X: run.Value, Duration: duration}}
	runs, _ := f.Runs(name, duration)
	was := ""
	if len(runs) > 0 {
		was = "was " + b.Stat.Metric.Unit.Format(runs[len(runs)-1].Value.X) + "; "
	}
	if r.Virtual {
		f.Stats[name] = []baseline.Run{entry}
		return " (" + was + "exact)"
	}
	if !math.IsInf(run.StdErr, 0) && !math.IsNaN(run.StdErr) {
		entry.StdErr = baseline.Number{X: run.StdErr, Duration: duration}
	}

	if runs = append(runs, entry); b.moved(inferRuns(runs)) {
		runs, was = runs[len(runs)-2:], was+"older runs dropped, as they clearly differ; "
	}
	runs = runs[max(0, len(runs)-infer.MaxRuns):]
	f.Stats[name] = runs
	return fmt.Sprintf(" (%s%s; %d are needed and %d are best)", was, text.Count(len(runs), "run"), infer.MinRuns, infer.MaxRuns)
}

// moved reports whether the last two runs are both clearly better, or both clearly worse, than the rest.
// After such a change the old runs would pass for noise and widen the gate. One odd run is noise.
func (b Baseline) moved(runs []infer.Run) bool {
	n := len(runs) - 2
	return n > 0 && slices.ContainsFunc([]bool{false, true}, func(higher bool) bool {
		rule := infer.Rule{Tolerance: b.Tolerance, Relative: true, HigherIsBetter: higher}
		return infer.Baseline(runs[:n], runs[n], rule).Decision == infer.Fail && infer.Baseline(runs[:n], runs[n+1], rule).Decision == infer.Fail
	})
}

// recordable passes if the run has a value that is fit to be a baseline.
type recordable struct{ Baseline }

func (b recordable) Check(r *metrics.Result) metrics.Verdict {
	v := start(b.Stat)
	v.Want = "new baseline"
	val, ok := usable(&v, b.Stat, r)
	switch h := measure.HealthOf(r); {
	case !ok:
	case math.IsInf(val.X, 0):
		v.Detail = "baseline not written: failed requests make it infinite"
	case h.Short():
		v.Detail = "baseline not written: " + h.String()
	default:
		v.Status = metrics.Pass
	}
	return v
}
