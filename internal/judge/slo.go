// Package judge turns a Result and SLOs into verdicts. It does no I/O. Package assertions is its public face.
package judge

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// An SLO judges a Result.
type SLO interface {
	Check(*metrics.Result) metrics.Verdict
}

// A Threshold holds a statistic against a fixed limit.
type Threshold struct {
	Stat    measure.Stat
	Limit   float64
	AtLeast bool
	// Confident asks for a statistical test at the level Confidence.
	Confident  bool
	Confidence float64
}

// A Handle lets this package see into a public type that embeds it, without
// adding to that type's exported methods. One of its pointers is set.
type Handle struct {
	threshold  *Threshold
	baseline   *Baseline
	difference *Difference
}

func (h Handle) handle() Handle { return h }

type handler interface{ handle() Handle }

// Handle wraps t.
func (t Threshold) Handle() Handle { return Handle{threshold: &t} }

// Handle wraps b.
func (b Baseline) Handle() Handle { return Handle{baseline: &b} }

// Handle wraps d.
func (d Difference) Handle() Handle { return Handle{difference: &d} }

func orZero[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// ThresholdOf unwraps h. The zero Handle gives a Threshold that is invalid.
func ThresholdOf(h handler) Threshold { return orZero(h.handle().threshold) }

// BaselineOf unwraps h. The zero Handle gives a Baseline that is invalid.
func BaselineOf(h handler) Baseline { return orZero(h.handle().baseline) }

// DifferenceOf unwraps h. The zero Handle gives a Difference that is invalid.
func DifferenceOf(h handler) Difference { return orZero(h.handle().difference) }

// embedded returns the built-in SLO that slo is, or that it embeds. A user's type
// that embeds one may have a Check of its own, which must still be called.
func embedded(slo SLO) Handle {
	switch slo := slo.(type) {
	case Threshold:
		return slo.Handle()
	case handler:
		return slo.handle()
	}
	return Handle{}
}

var publicPackage = strings.TrimSuffix(reflect.TypeFor[Handle]().PkgPath(), "internal/judge") + "assertions"

// builtIn is embedded, but empty for a user's type. Only what it returns may be judged without calling Check.
func builtIn(slo SLO) Handle {
	if _, embeds := slo.(handler); embeds && reflect.Indirect(reflect.ValueOf(slo)).Type().PkgPath() != publicPackage {
		return Handle{}
	}
	return embedded(slo)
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
func Validate[S SLO](slos []S, in Setting) error {
	var errs []error
	for i, slo := range slos {
		var stat measure.Stat
		var err error
		switch h := embedded(slo); {
		case SLO(slo) == nil:
			errs = append(errs, fmt.Errorf("SLO %d is nil: remove it", i+1))
			continue
		case h.threshold != nil:
			stat, err = h.threshold.Stat, h.threshold.validate()
		case h.baseline != nil:
			stat, err = h.baseline.Stat, h.baseline.validate()
		default:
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
	s := t.Stat
	if err := s.Validate(); err != nil {
		return err
	}
	if err := s.Metric.Unit.ValidLimit(t.Limit); err != nil {
		return err
	}
	if s.Kind == measure.Percentile && s.Metric.HigherIsBetter && !s.Metric.TwoSided && t.AtLeast && s.Q > 50 {
		remedy := fmt.Sprintf("P(%.6g)", 100-s.Q)
		if s.Q > 99 {
			remedy = "Min()"
		}
		return fmt.Errorf("it would hold with almost %v%% of requests too slow, as slow ones are the low percentiles of a speed: use %s", s.Q, remedy)
	}
	if !t.Confident {
		return nil
	}
	if !ValidConfidence(t.Confidence) {
		return fmt.Errorf("Confidence(%v) is not a level: give 0.5 or more and under 1, such as 0.95", t.Confidence)
	}
	if s.Windowed {
		return errors.New("Confidence does not hold for the worst of many windows: drop it, or drop WorstWindow")
	}
	if allowed, ok := t.allowedShare(); !ok || allowed == 0 {
		return errors.New("Confidence counts the requests past a limit, and some must be allowed: use it on a percentile under 100 (not of ITL), or on a limit of ErrorRate or Goodput that allows some to fail")
	}
	return nil
}

// ValidConfidence reports whether an SLO can be judged at this level.
func ValidConfidence(level float64) bool { return level >= 0.5 && level < 1 }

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
