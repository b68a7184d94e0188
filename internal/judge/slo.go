// Package judge turns a Result and SLOs into verdicts. Package assertions is its public face.
package judge

import (
	"errors"
	"fmt"

	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/setting"
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

// A Threshold holds a statistic against a fixed limit.
type Threshold struct {
	stat    measure.Stat
	limit   float64
	atLeast bool
	// confident asks for a statistical test at the level of confidence.
	confident  bool
	confidence float64
}

// NewThreshold returns the SLO that s is at most limit, or at least that.
func NewThreshold(s measure.Stat, limit float64, atLeast bool) Threshold {
	return Threshold{stat: s, limit: limit, atLeast: atLeast}
}

// Confidence makes the SLO an exact one-sided binomial test on the number of requests past the
// limit, at a level such as 0.95. It is then inconclusive until there are enough requests: p90
// passes on 29 clean ones, and not on 28. It applies to percentiles, ErrorRate and Goodput.
//
// The test assumes that requests are independent, which queueing breaks.
// A run whose breaches are clustered gets a warning.
func (t Threshold) Confidence(level float64) Threshold {
	t.confident, t.confidence = true, level
	return t
}

// These methods are promoted to a user's type that embeds a built-in SLO. Such a type may have a Check of its own.
func (t Threshold) threshold() Threshold { return t }
func (b Baseline) baseline() Baseline    { return b }

// thresholdIn returns the Threshold that slo is or embeds.
func thresholdIn(slo spec.SLO) (t Threshold, ok bool) {
	if has, ok := slo.(interface{ threshold() Threshold }); ok {
		return has.threshold(), true
	}
	return t, false
}

// baselineIn returns the Baseline that slo is or embeds.
func baselineIn(slo spec.SLO) (b Baseline, ok bool) {
	if has, ok := slo.(interface{ baseline() Baseline }); ok {
		return has.baseline(), true
	}
	return b, false
}

// Stats lists the statistics of the built-in SLOs.
func Stats(slos []spec.SLO) (all []measure.Stat) {
	for _, slo := range slos {
		if t, ok := thresholdIn(slo); ok {
			all = append(all, t.stat)
		} else if b, ok := baselineIn(slo); ok {
			all = append(all, b.stat)
		}
	}
	return all
}

// A Setting is what is known of a run before anything is sent.
type Setting struct {
	Scenario metrics.Scenario
	Billing  measure.Billing
	API      string
	// Parts are the workload's, or nil if it does not say.
	Parts []string
}

func (in Setting) gives(s measure.Stat) error {
	if err := s.ValidFor(in.Scenario, in.Billing); err != nil {
		return err
	}
	return s.ValidOn(in.API, in.Parts)
}

// Validate reports an SLO that no run in this setting could pass.
func Validate(slos []spec.SLO, in Setting) error {
	var errs []error
	for i, slo := range slos {
		var stat measure.Stat
		var err error
		if t, ok := thresholdIn(slo); ok {
			stat, err = t.stat, t.validate()
		} else if b, ok := baselineIn(slo); ok {
			stat, err = b.stat, b.validate()
		} else {
			if slo == nil {
				errs = append(errs, fmt.Errorf("SLO %d is nil: remove it", i+1))
			}
			continue
		}
		if err == nil {
			err = in.gives(stat)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("SLO %s: %w", stat.Name(), err))
		}
	}
	return errors.Join(errs...)
}

func (t Threshold) validate() error {
	s := t.stat
	if err := s.Validate(); err != nil {
		return err
	}
	if err := s.Metric.Unit.ValidLimit(t.limit); err != nil {
		return err
	}
	if s.Kind == measure.Percentile && s.Metric.HigherIsBetter && !s.Metric.TwoSided && t.atLeast && s.Q > 50 {
		remedy := measure.PercentileName(100 - s.Q)
		if s.Q > 99 {
			remedy = setting.Either("Min()", "min")
		}
		return fmt.Errorf("it would hold with almost %v%% of requests too slow, as slow ones are the low percentiles of a speed: use %s", s.Q, remedy)
	}
	if !t.confident {
		return nil
	}
	if !(t.confidence >= 0.5 && t.confidence < 1) {
		return fmt.Errorf("a confidence of %v is not a level: give 0.5 or more and under 1, such as 0.95", t.confidence)
	}
	if s.Windowed {
		return errors.New("a confidence does not hold for the worst of many windows: drop one of the two")
	}
	if allowed, ok := t.allowedShare(); !ok || allowed == 0 {
		return fmt.Errorf("a confidence counts the requests past a limit, and some must be allowed: use it on a percentile under 100 (not of ITL), or on a limit of %v or %v that allows some to fail", measure.ErrorRate, measure.Goodput)
	}
	return nil
}

func validTolerance(share float64) error {
	if !(share >= 0 && share <= 1) {
		return fmt.Errorf("the tolerance is %v: give a share from 0 to 1, such as 0.05 for 5%%", share)
	}
	return nil
}

// newVerdict returns the inconclusive verdict that a judgement of s builds on.
func newVerdict(s measure.Stat) metrics.Verdict {
	v := metrics.Verdict{Name: s.Name(), Got: "-", Part: s.Part, Stage: s.Stage}
	if s.Metric != nil {
		v.CoversFailures = s.Metric.CoversFailures
	}
	return v
}

// inconclusive withdraws v's status, and says why.
func inconclusive(v metrics.Verdict, reason metrics.Reason, detail string) metrics.Verdict {
	v.Status, v.Reason, v.Detail = metrics.Inconclusive, reason, detail
	return v
}

// decide gives v the outcome of a comparison with a limit.
func decide(v *metrics.Verdict, d infer.Decision) {
	switch d {
	case infer.Pass:
		v.Status, v.Reason = metrics.Pass, ""
	case infer.Fail:
		v.Status, v.Reason = metrics.Fail, metrics.ReasonBreach
	default:
		v.Status, v.Reason = metrics.Inconclusive, metrics.ReasonTooClose
	}
}

func addDetail(v *metrics.Verdict, more string) {
	if v.Detail != "" && more != "" {
		v.Detail += "; "
	}
	v.Detail += more
}
