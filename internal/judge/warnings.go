package judge

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/setting"
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

// NoWarnings is the SLO that a run has no warning, but for some kinds.
type NoWarnings struct{ Except []metrics.WarningKind }

// Check judges the warnings that r has. [All] calls it last, so that those about other SLOs count too.
func (n NoWarnings) Check(r *metrics.Result) metrics.Verdict {
	v := metrics.Verdict{Name: "Warnings", Got: "-", Want: "none"}
	if r == nil {
		return inconclusive(v, metrics.ReasonMissingData, "there is no Result: check the error from Measure")
	}
	found := slices.DeleteFunc(slices.Clone(r.Warnings), func(w metrics.Warning) bool { return slices.Contains(n.Except, w.Kind) })
	accepted := slices.Clone(n.Except)
	for _, w := range found {
		if w.Kind != "" && !slices.Contains(accepted, w.Kind) {
			accepted = append(accepted, w.Kind)
		}
	}
	v.Got = fmt.Sprint(len(found))
	switch {
	case len(found) == 0 && r.Incomplete != "":
		return cutShort(v)
	case len(found) == 0:
		v.Status = metrics.Pass
	case len(found) == 1 && found[0].Kind == metrics.WarningSlowGenerator: // it says nothing of the server
		return inconclusive(v, metrics.ReasonSlowGenerator, found[0].Text)
	default:
		v.Status, v.Reason = metrics.Fail, metrics.ReasonWarnings
		if len(accepted) > len(n.Except) {
			v.Detail = "if that is expected, write " + setting.Either(NoWarnings{accepted}.GoString(), NoWarnings{accepted}.flag())
		}
	}
	return v
}

// GoString is the call of package assertions that returns n.
func (n NoWarnings) GoString() string {
	var names []string
	for _, kind := range n.Except {
		names = append(names, constantName(kind))
	}
	return "NoWarnings(" + strings.Join(names, ", ") + ")"
}

func (n NoWarnings) flag() string {
	var names []string
	for _, kind := range n.Except {
		names = append(names, string(kind))
	}
	return "-slo 'no_warnings(" + strings.Join(names, ",") + ")'"
}

// WarningKinds lists them all.
var WarningKinds = []metrics.WarningKind{
	metrics.WarningLongOutput, metrics.WarningShortOutput, metrics.WarningBlankOutput, metrics.WarningNoAnswer, metrics.WarningTextless, metrics.WarningFinishReason,
	metrics.WarningUndercounted, metrics.WarningBuffered, metrics.WarningCachedPrompts, metrics.WarningLongInput, metrics.WarningShortInput,
	metrics.WarningEstimated, metrics.WarningBundled, metrics.WarningResent, metrics.WarningLoad, metrics.WarningOverload,
	metrics.WarningReversedSLO, metrics.WarningVacuousSLO, metrics.WarningWarmupFailed, metrics.WarningNotCancelled, metrics.WarningPrice,
	metrics.WarningEarlyStop, metrics.WarningClustered, metrics.WarningSlowGenerator, metrics.WarningColdServer, metrics.WarningModel,
	metrics.WarningServerMetrics, metrics.WarningUnreachable, metrics.WarningUntied, metrics.WarningClockSkew,
}

// constantName gives "metrics.WarningShortOutput" for "short-output".
func constantName(kind metrics.WarningKind) string {
	name := "metrics.Warning"
	for word := range strings.FieldsFuncSeq(string(kind), func(r rune) bool { return r == '-' }) {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return regexp.MustCompile(`Slo$`).ReplaceAllString(name, "SLO")
}

// sloWarnings finds thresholds whose verdicts may not mean what their author thinks.
func sloWarnings(r *metrics.Result, slos []spec.SLO, verdicts []metrics.Verdict) (warnings []metrics.Warning) {
	bounded := map[*measure.Metric][2]bool{} // whether a metric has a ceiling, and a floor
	for _, slo := range slos {
		if t, ok := thresholdIn(slo); ok {
			b := bounded[t.stat.Metric]
			bounded[t.stat.Metric] = [2]bool{b[0] || !t.atLeast, b[1] || t.atLeast}
		}
	}
	for i, slo := range slos {
		if t, ok := thresholdIn(slo); ok && t.validate() == nil {
			warnings = append(warnings, t.clustering(r)...)
			if verdicts[i].Status != metrics.Pass {
				continue
			}
			if bounded[t.stat.Metric] != [2]bool{true, true} {
				warnings = append(warnings, t.reversed()...)
			}
			warnings = slices.Concat(warnings, t.vacuous(r), t.hiddenByBuffering(r))
		}
	}
	return warnings
}

func (t Threshold) reversed() []metrics.Warning {
	if m := t.stat.Metric; m.TwoSided || t.atLeast == m.HigherIsBetter {
		return nil
	}
	has, meant := setting.Either("AtMost", "<="), setting.Either("AtLeast", ">=")
	if t.atLeast {
		has, meant = meant, has
	}
	return []metrics.Warning{measure.Warningf(metrics.WarningReversedSLO,
		"the SLO on %s uses %s, so it passes however bad that gets: to bound the bad side, use %s", t.stat.Name(), has, meant)}
}

// vacuous speaks up only once it matters: when more requests have failed than a limit of 1% would allow.
func (t Threshold) vacuous(r *metrics.Result) []metrics.Warning {
	if allowed, counted := t.wholeRun().allowedShare(); !counted || allowed < 1 || failedShare(r, t.stat) <= 0.01 {
		return nil
	}
	return []metrics.Warning{measure.Warningf(metrics.WarningVacuousSLO,
		"%s of requests failed, and a limit of %v on %s allows every request to fail: a limit is a share, so 1%% is 0.01",
		measure.Share.Format(failedShare(r, t.stat)), t.limit, t.stat.Name())}
}

// hiddenByBuffering is for a pass that holds on the pace that was seen, but not on the worst that buffering could hide.
func (t Threshold) hiddenByBuffering(r *metrics.Result) []metrics.Warning {
	s := t.stat
	if s.Needs()&measure.Pace == 0 || t.atLeast != s.Metric.HigherIsBetter {
		return nil
	}
	b := measure.BufferingOf(r, s)
	if b.Held == 0 || checkFunc(t.check).standsIn(metrics.Verdict{Status: metrics.Pass}, r, func() *metrics.Result { return b.WorstPace(s) }) {
		return nil
	}
	return []metrics.Warning{measure.Warningf(metrics.WarningBuffered, "%s passed, but a breach could be hidden, as %v", s.Name(), b)}
}

func failedShare(r *metrics.Result, s measure.Stat) float64 {
	v, _ := measure.Stat{Metric: measure.ErrorRate, Part: s.Part, Stage: s.Stage, Admitted: s.Admitted}.Of(r)
	return v.X
}

// withhold makes the passes inconclusive if the record of a service's calls casts doubt on every figure, unless a NoWarnings accepts that.
func withhold(r *metrics.Result, slos []spec.SLO, verdicts []metrics.Verdict) {
	for _, w := range r.Warnings {
		accepts := func(slo spec.SLO) bool {
			n, ok := slo.(NoWarnings)
			return ok && slices.Contains(n.Except, w.Kind)
		}
		if w.Kind != metrics.WarningUntied && w.Kind != metrics.WarningLongOutput || len(r.UpstreamCalls) == 0 || slices.ContainsFunc(slos, accepts) {
			continue
		}
		for i, v := range verdicts {
			if v.Status == metrics.Pass {
				verdicts[i] = inconclusive(v, metrics.ReasonWarnings, "see the warning; if that is expected, add "+NoWarnings{[]metrics.WarningKind{w.Kind}}.GoString())
			}
		}
	}
}
