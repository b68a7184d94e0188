package assertions

import (
	"fmt"
	"math"
	"time"

	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A Stat is one number that a run has, such as its p90 TTFT.
type Stat[T time.Duration | float64] struct{ stat measure.Stat }

// Of reads the statistic from r. It returns an error where that is undefined, and
// math.MaxInt64 for a duration that failed requests make infinite.
func (s Stat[T]) Of(r *metrics.Result) (T, error) {
	v, err := s.stat.Of(r)
	if err == nil && s.stat.Metric.Needs&measure.Server != 0 {
		err = v.Partial // a sample that was not read may have been the peak
	}
	switch {
	case err != nil:
		return 0, fmt.Errorf("%s: %w", s.stat.Name(), err)
	case s.stat.Metric.Unit == measure.Nanos && v.X >= math.MaxInt64:
		return T(math.MaxInt64), nil
	default:
		return T(v.X), nil
	}
}

// Part narrows the statistic to the requests of one named part of the workload.
func (s Stat[T]) Part(name string) Stat[T] {
	s.stat.Part, s.stat.Unnamed = name, s.stat.Unnamed || name == ""
	return s
}

// Stage narrows the statistic to the requests that were due in one named stage of the load.
func (s Stat[T]) Stage(name string) Stat[T] {
	s.stat.Stage, s.stat.Unnamed = name, s.stat.Unnamed || name == ""
	return s
}

// Admitted leaves out the requests that got 429. Those then no longer fail a test that has an SLO on ErrorRate().Admitted().
func (s Stat[T]) Admitted() Stat[T] {
	s.stat.Admitted = true
	return s
}

// WorstWindow is the statistic in the worst stretch of length d, wherever in the run that starts.
// An SLO on it must hold in every such window, and its verdict says when the worst one was.
//
// A request is in the windows in which it was due. A window with too few requests for the percentile is widened
// until it has enough, and a run that is shorter than d is one window. A throughput counts what was
// delivered in the window. ITL and an hourly bill have no window, and Confidence does not apply.
func (s Stat[T]) WorstWindow(d time.Duration) Stat[T] { return Stat[T]{s.stat.WorstWindow(d)} }

// AtMost is the SLO that the statistic is no more than limit.
func (s Stat[T]) AtMost(limit T) Threshold {
	return judge.NewThreshold(s.stat, toFloat(limit), false)
}

// AtLeast is the SLO that the statistic is no less than limit.
func (s Stat[T]) AtLeast(limit T) Threshold {
	return judge.NewThreshold(s.stat, toFloat(limit), true)
}

// NoWorseThan is the SLO that the statistic is worse than in the baseline file at path by no more
// than tolerance, a share such as 0.05. Running the test with PERFTEST_UPDATE=1 writes the file.
func (s Stat[T]) NoWorseThan(path string, tolerance float64) Baseline {
	return judge.NewBaseline(s.stat, path, tolerance)
}

// AddsAtMost says that a candidate's statistic is at most amount above the base's.
// It is for statistics of which less is better.
func (s Stat[T]) AddsAtMost(amount T) Difference {
	return judge.NewDifference(s.stat, toFloat(amount), false)
}

// WorseByAtMost says that a candidate's statistic is worse than the base's
// by no more than share, such as 0.03.
func (s Stat[T]) WorseByAtMost(share float64) Difference {
	return judge.NewDifference(s.stat, share, true)
}

func toFloat[T time.Duration | float64](v T) float64 {
	if d, ok := any(v).(time.Duration); ok && d == math.MaxInt64 {
		return math.Inf(1)
	}
	return float64(v)
}
