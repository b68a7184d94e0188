package judge

import (
	"fmt"
	"math"
	"slices"

	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/store"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// ForRecording is [All] for valid SLOs under PERFTEST_UPDATE. A baseline passes, without being
// compared, if r has a value that is fit to store and every other verdict is a pass.
func ForRecording[S SLO](r *metrics.Result, slos []S) *metrics.Result {
	standIns := make([]SLO, len(slos))
	for i, slo := range slos {
		standIns[i] = slo
	}
	for i, b := range Baselines(slos) {
		standIns[i] = recording{slos[i], b}
	}
	judged := All(r, standIns)
	if !judged.Passed() {
		for i := range Baselines(slos) {
			if v := judged.Verdicts[i]; v.Status == metrics.Pass {
				judged.Verdicts[i] = inconclusive(v, metrics.ReasonBaseline, "baseline not written: the rest of the run must pass first")
			}
		}
	}
	return judged
}

// recording is an SLO whose baseline is about to be written.
type recording struct {
	slo      SLO
	baseline Baseline
}

// Check asks the SLO itself, which may be a user's own. That may in turn ask the Baseline
// that it embeds, so the Result carries a mark which tells that one not to compare.
func (s recording) Check(r *metrics.Result) metrics.Verdict {
	marked := *r
	marked.Verdicts = []metrics.Verdict{s.baseline.recordingMark()}
	v := s.slo.Check(&marked)
	if fit := s.baseline.fitToRecord(r); v.Status == metrics.Pass && fit.Status != metrics.Pass {
		return fit
	}
	return v
}

func (b Baseline) recordingMark() metrics.Verdict {
	return metrics.Verdict{Subject: "recording", Name: b.Stat.Name(), Detail: b.Path}
}

func (b Baseline) isRecording(r *metrics.Result) bool {
	return r != nil && slices.Contains(r.Verdicts, b.recordingMark())
}

// fitToRecord passes if the run has a value that is fit to be a baseline.
func (b Baseline) fitToRecord(r *metrics.Result) metrics.Verdict {
	v := newVerdict(b.Stat)
	v.Want = "new baseline"
	val, ok := usable(&v, b.Stat, r)
	switch h := measure.HealthOf(r); {
	case !ok:
	case math.IsInf(val.X, 0):
		return inconclusive(v, metrics.ReasonFailedRequests, "baseline not written: failed requests make it infinite")
	case failedShare(r, b.Stat) > 0.5:
		return inconclusive(v, metrics.ReasonFailedRequests, "baseline not written: most requests failed")
	case h.UnderDelivered():
		return inconclusive(v, metrics.ReasonSlowGenerator, "baseline not written: "+h.Doubt())
	default:
		v.Status = metrics.Pass
	}
	return v
}

// AddRun stores r's value in f, and says how many runs f now has of it.
func (b Baseline) AddRun(f *store.Baseline, r *metrics.Result) string {
	val, _ := b.Stat.Of(r) // fitToRecord has checked it
	name, duration, run := b.Stat.Name(), b.Stat.Metric.Unit == measure.Nanos, b.run(val)
	entry := store.Run{Value: store.Number{X: run.Value, Duration: duration}}
	p := profileOf(r, b.Stat, val.X)
	if entry.Tokens.X = p.tokens.Value; p.paced != p.value && !math.IsInf(p.paced, 0) {
		entry.Paced = store.Number{X: p.paced, Duration: duration}
	}
	runs, _ := f.Runs(name, duration)
	was := ""
	if len(runs) > 0 {
		was = "was " + b.Stat.Metric.Unit.Format(runs[len(runs)-1].Value.X) + "; "
	}
	if r.Virtual {
		f.Stats[name] = []store.Run{entry}
		return " (" + was + "exact)"
	}
	if !math.IsInf(run.StdErr, 0) && !math.IsNaN(run.StdErr) {
		entry.StdErr = store.Number{X: run.StdErr, Duration: duration}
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
