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

// The names of the verdicts on the run itself.
const (
	runName      = "Run"
	failuresName = "Failed requests"
)

// All returns a copy of r with a verdict for each SLO, in order, and then those on the run itself.
func All[S SLO](r *metrics.Result, slos []S) *metrics.Result {
	verdicts := make([]metrics.Verdict, len(slos))
	for i, slo := range slos {
		if SLO(slo) == nil {
			verdicts[i].Detail = "it is nil: remove it"
		} else {
			verdicts[i] = slo.Check(r)
		}
		verdicts[i].Name = cmp.Or(verdicts[i].Name, fmt.Sprintf("SLO %d", i+1))
	}
	judged := With(r, verdicts)
	for _, w := range slices.Concat(clustering(r, slos), keptGoing(r, slos, verdicts)) {
		if !slices.Contains(judged.Warnings, w) {
			judged.Warnings = append(slices.Clip(judged.Warnings), w)
		}
	}
	return judged
}

// With returns a copy of r with these verdicts, and then those on the run itself.
func With(r *metrics.Result, verdicts []metrics.Verdict) *metrics.Result {
	judged := *r
	judged.Verdicts = append(slices.Clip(verdicts), OnRun(r, verdicts)...)
	if len(judged.Verdicts) == 0 {
		judged.Verdicts = []metrics.Verdict{{Status: metrics.Pass, Name: failuresName, Got: "0", Want: "none"}}
	}
	return &judged
}

// OnRun gives what fails a test whatever its SLOs say: a run cut short, and failures that none of them judged.
func OnRun(r *metrics.Result, verdicts []metrics.Verdict) (own []metrics.Verdict) {
	why := r.Incomplete
	if why == "" && len(r.Requests) == 0 {
		why = "no request was sent: raise the rate or the duration"
	}
	if why != "" {
		own = append(own, metrics.Verdict{Name: runName, Got: "cut short", Want: "complete", Detail: why})
	}

	kinds, n, excused := map[metrics.FailureKind]int{}, 0, true
	for i := range r.Requests {
		q := &r.Requests[i]
		if q.Failure == nil || interrupted(*q) && r.Incomplete != "" {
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
		own = append(own, metrics.Verdict{Name: failuresName, Got: fmt.Sprint(n), Want: "none", Detail: measure.HealthOf(r).String()})
	} else if n > 0 {
		var counts []string
		for _, kind := range slices.Sorted(maps.Keys(kinds)) {
			counts = append(counts, fmt.Sprintf("%d %s", kinds[kind], kind))
		}
		remedy := "to allow some, add an ErrorRate or Goodput SLO"
		if n == len(r.Requests) {
			remedy = "check the URL, key and model, and that the server is up"
		}
		own = append(own, metrics.Verdict{
			Status: metrics.Fail, Name: failuresName, Got: fmt.Sprint(n), Want: "none",
			Detail: fmt.Sprintf("of %s: %s; %s",
				text.Count(len(r.Requests), "request"), strings.Join(counts, ", "), remedy),
		})
	}
	return own
}

// Telling reports whether a judged run that did not pass says something of the server: it failed, or
// was too close to call. One that was cut short, lacked data or had a slow generator does not.
func Telling(r *metrics.Result) bool {
	if r.Incomplete != "" {
		return false
	}
	telling := true
	for _, v := range r.Verdicts {
		if v.Status == metrics.Fail {
			return true
		}
		// Only a statistical test adds its level to what it wants.
		telling = telling && (v.Status == metrics.Pass || strings.Contains(v.Want, atLevel) && v.Detail != measure.HealthOf(r).String())
	}
	return telling
}
