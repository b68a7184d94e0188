package assertions

import (
	"slices"

	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

type (
	// An SLO judges a Result. Users can write their own: see [spec.SLO].
	SLO = spec.SLO
	// A Threshold is an [SLO] that holds a statistic against a fixed limit.
	//
	// Its method Confidence(level) makes it an exact one-sided binomial test on the number of requests past the limit,
	// at a level such as 0.95. That applies to percentiles, [ErrorRate] and [Goodput], and assumes that requests are independent.
	Threshold = judge.Threshold
	// A Baseline is an [SLO] that holds a statistic against earlier runs in a file. Only a test run with PERFTEST_UPDATE=1 writes that.
	Baseline = judge.Baseline
	// A Difference bounds how much worse one target may be than another. perftest.Compare judges it.
	Difference = judge.Difference
)

// NoWarnings is the SLO that the run has no warning, except of the given kinds. Plain go test
// shows nothing of a passing test, so without it a warning, such as of replies that are far too short, goes unseen.
func NoWarnings(except ...metrics.WarningKind) SLO {
	return judge.NoWarnings{Except: slices.Clone(except)}
}
