package judge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// All returns a copy of r with a verdict for each SLO, in order, and then those on the run itself.
func All[S SLO](r *metrics.Result, slos []S) *metrics.Result {
	verdicts := make([]metrics.Verdict, len(slos))
	for i, slo := range slos {
		if SLO(slo) == nil {
			verdicts[i] = inconclusive(verdicts[i], metrics.ReasonInvalid, "it is nil: remove it")
		} else {
			verdicts[i] = slo.Check(r)
		}
		verdicts[i].Name = cmp.Or(verdicts[i].Name, fmt.Sprintf("SLO %d", i+1))
	}
	judged := AttachVerdicts(r, verdicts)
	measure.Warn(judged, slices.Concat(clustering(r, slos), neverPassEarly(r, slos, verdicts))...)
	return judged
}

// AttachVerdicts returns a copy of r with these verdicts, and then those on the run itself.
func AttachVerdicts(r *metrics.Result, verdicts []metrics.Verdict) *metrics.Result {
	judged := *r
	judged.Verdicts = append(slices.Clip(verdicts), OnRun(r, verdicts)...)
	if len(judged.Verdicts) == 0 {
		judged.Verdicts = []metrics.Verdict{failuresVerdict(metrics.Pass, "", 0, "")}
	}
	return &judged
}

func failuresVerdict(status metrics.Status, reason metrics.Reason, n int, detail string) metrics.Verdict {
	return metrics.Verdict{
		Status: status, Reason: reason, Subject: metrics.SubjectFailures,
		Name: "Failed requests", Got: fmt.Sprint(n), Want: "none", Detail: detail,
	}
}

// OnRun returns the verdicts that fail a test whatever its SLOs say: the run was cut short, or had failures that no SLO judged.
func OnRun(r *metrics.Result, verdicts []metrics.Verdict) (own []metrics.Verdict) {
	why := r.Incomplete
	if why == "" && len(r.Requests) == 0 {
		why = "no request was sent: raise the rate or the duration"
	}
	if why != "" {
		own = append(own, metrics.Verdict{Reason: metrics.ReasonCutShort, Subject: metrics.SubjectRun, Name: "Run", Got: "cut short", Want: "complete", Detail: why})
	}

	kinds, n, excused := map[metrics.FailureKind]int{}, 0, true
	for i := range r.Requests {
		q := &r.Requests[i]
		if q.Failure == nil || measure.Interrupted(q) && r.Incomplete != "" {
			continue
		}
		if !slices.ContainsFunc(verdicts, func(v metrics.Verdict) bool {
			return v.CoversFailures && (v.Part == "" || v.Part == q.Part) && (v.Stage == "" || v.Stage == q.Stage)
		}) {
			kinds[q.Failure.Kind]++
			n++
			excused = excused && measure.TimedOutLate(r, q)
		}
	}
	if n > 0 && excused {
		own = append(own, failuresVerdict(metrics.Inconclusive, metrics.ReasonSlowGenerator, n, measure.HealthOf(r).String()))
	} else if n > 0 {
		var counts []string
		for _, kind := range slices.Sorted(maps.Keys(kinds)) {
			counts = append(counts, fmt.Sprintf("%d %s", kinds[kind], kind))
		}
		remedy := "to allow some, add an ErrorRate or Goodput SLO"
		if n == len(r.Requests) {
			remedy = "check the URL, key and model, and that the server is up"
		}
		detail := fmt.Sprintf("of %s: %s; %s", text.Count(len(r.Requests), "request"), strings.Join(counts, ", "), remedy)
		own = append(own, failuresVerdict(metrics.Fail, metrics.ReasonFailedRequests, n, detail))
	}
	return own
}

// Has reports whether one of r's verdicts has this status.
func Has(r *metrics.Result, status metrics.Status) bool {
	return slices.ContainsFunc(r.Verdicts, func(v metrics.Verdict) bool { return v.Status == status })
}

// ReflectsServer reports whether a judged run that did not pass says something about the server: it failed,
// or was too close to call. A run that was cut short, lacked data or had a slow generator does not.
func ReflectsServer(r *metrics.Result) bool {
	unexplained := func(v metrics.Verdict) bool { return v.Status != metrics.Pass && v.Reason != metrics.ReasonTooClose }
	return r.Incomplete == "" && (Has(r, metrics.Fail) || !slices.ContainsFunc(r.Verdicts, unexplained))
}
