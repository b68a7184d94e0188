package perftest

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/streamslo/streamslo/internal/load"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const defaultTimeout = 5 * time.Minute

// A Scenario is the load to put on a target. It needs a Load, a Workload, and Requests or Duration.
type Scenario struct {
	// Name labels messages, reports and benchmarks.
	Name     string
	Load     Load
	Workload Workload

	// The run stops issuing after Requests, or after Duration, whichever comes first.
	// Requests in flight then finish.
	Requests int
	Duration time.Duration
	// StopWhenDecided also ends the run once a sequential test has decided all its SLOs, at their
	// Confidence or else 0.95. Requests is then the ceiling. Max, mean and cost SLOs cannot pass early,
	// and a Poisson or Bursty load can only fail early.
	StopWhenDecided bool

	// Warmup requests are sent first. They are in no metric, but count against the budget.
	Warmup int
	// Timeout limits one request, from when it was due. The default is 5 minutes.
	Timeout time.Duration
	// CancelShare is the share of requests, from 0 to 1, whose user hangs up in the first half of
	// the reply, within 16 token events. That is no error: such a request has a TTFT and a stall, but no E2E or TPOT.
	CancelShare float64
	// Seed fixes arrivals, sizes and who cancels. The words of prompts also change between live runs.
	Seed uint64
}

func (s Scenario) timeout() time.Duration { return cmp.Or(s.Timeout, defaultTimeout) }

// requests is the most that a scenario sends, or 0 if only time limits it.
func (s Scenario) requests() int {
	if listed := len(s.Load.shape.Times); listed > 0 {
		return min(listed, cmp.Or(s.Requests, listed))
	}
	return s.Requests
}

// warmupUsers is as many users as the load has, or a few for an open loop.
func (s Scenario) warmupUsers() int {
	if shape := s.Load.shape; shape.Closed() {
		return min(s.Warmup, int(shape.Peak()))
	}
	return min(s.Warmup, 4, cmp.Or(s.Load.shape.Cap, 4))
}

func (s Scenario) validate() error {
	if err := s.Load.shape.Validate(s.Requests, s.Duration); err != nil {
		return err
	}
	switch {
	case s.Workload == nil:
		return errors.New("Scenario.Workload is not set: give one such as fixtures.Synthetic(100, 300)")
	case s.Warmup < 0 || s.Warmup > load.MaxRequests:
		return fmt.Errorf("Scenario.Warmup is %d: give 0 to %d requests", s.Warmup, load.MaxRequests)
	case s.Timeout < 0 || s.Timeout > load.MaxSpan:
		return fmt.Errorf("Scenario.Timeout is %v: give up to a year, or 0 for %v", s.Timeout, defaultTimeout)
	case !(s.CancelShare >= 0 && s.CancelShare <= 1):
		return fmt.Errorf("Scenario.CancelShare is %v: give a share from 0 to 1, such as 0.1", s.CancelShare)
	case s.StopWhenDecided && s.Requests == 0:
		return errors.New("Scenario.StopWhenDecided needs a ceiling: set Scenario.Requests")
	case s.StopWhenDecided && (s.Load.shape.Staged || s.Load.shape.Listed):
		return errors.New("Scenario.StopWhenDecided would judge a changing load by its start: use it with Users, Rate, Poisson or Bursty")
	}
	return nil
}

func (s Scenario) describe() metrics.Scenario {
	shape := s.Load.shape
	d := metrics.Scenario{
		Name: s.Name, Load: shape.String(), Stages: shape.StageNames(),
		Requests: s.Requests, Duration: s.Duration, Warmup: s.Warmup, Timeout: s.timeout(),
		Seed: s.Seed, CancelShare: s.CancelShare, StopWhenDecided: s.StopWhenDecided,
	}
	switch {
	case s.validate() != nil: // the level may be NaN, which JSON cannot hold
		d.CancelShare = 0
	case shape.Closed():
		d.Users = int(shape.Peak())
	default:
		d.Rate = shape.Peak()
	}
	return d
}
