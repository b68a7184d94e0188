package assertions

import (
	"slices"

	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/store"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// An SLO judges a Result. Users can write their own. Check must not change the Result.
type SLO interface {
	Check(*metrics.Result) metrics.Verdict
}

// handle is embedded under this name so that it is not an exported field.
type handle = judge.Handle

// A Threshold is an [SLO] that holds a statistic against a fixed limit.
type Threshold struct{ handle }

// Check judges r. It does not apply the rule that unjudged failures fail a test; [Assert] does.
func (t Threshold) Check(r *metrics.Result) metrics.Verdict { return judge.ThresholdOf(t).Check(r) }

// Confidence makes the SLO an exact one-sided binomial test on the number of requests past the
// limit, at a level such as 0.95. It is then inconclusive until there are enough requests: p90
// passes on 29 clean ones, and not on 28. It applies to percentiles, [ErrorRate] and [Goodput].
//
// The test assumes that requests are independent, which queueing breaks.
// A run whose breaches are clustered gets a warning.
func (t Threshold) Confidence(level float64) Threshold {
	spec := judge.ThresholdOf(t)
	spec.Confident, spec.Confidence = true, level
	return Threshold{spec.Handle()}
}

// A Baseline is an [SLO] that holds a statistic against earlier runs in a file.
type Baseline struct{ handle }

// Check reads the file and judges r. It never writes: only a test run with PERFTEST_UPDATE=1 does.
func (b Baseline) Check(r *metrics.Result) metrics.Verdict {
	return judge.BaselineOf(b).Judge(r, store.ReadBaseline)
}

// A Difference bounds how much worse one target may be than another. perftest.Compare judges it.
type Difference struct{ handle }

// NoWarnings is the SLO that the run has no warning, except of the given kinds. Plain go test
// shows nothing of a passing test, so without it a warning, such as of replies that are far too short, goes unseen.
func NoWarnings(except ...metrics.WarningKind) SLO {
	return judge.NoWarnings{Except: slices.Clone(except)}
}
