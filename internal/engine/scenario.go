package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/load"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const defaultTimeout = 5 * time.Minute

// Scenario has the fields of perftest.Scenario, which documents them.
type Scenario struct {
	Name            string
	Labels          map[string]string
	ExactSizes      bool
	Load            load.Shape
	Workload        func(Draw) (Request, error)
	Requests        int
	Duration        time.Duration
	StopWhenDecided bool
	Warmup          int
	Timeout         time.Duration
	CancelShare     float64
	Seed            uint64
	// Parts are the kinds of traffic that the workload says it has, if it says.
	Parts []string
}

// RequestTimeout is the limit on one request.
func (s Scenario) RequestTimeout() time.Duration { return cmp.Or(s.Timeout, defaultTimeout) }

// MaxRequests is the most that a scenario sends, or 0 if only time limits it.
func (s Scenario) MaxRequests() int {
	if listed := len(s.Load.Times); listed > 0 {
		return min(listed, cmp.Or(s.Requests, listed))
	}
	return s.Requests
}

// WarmupUsers is as many users as the load has, or a few for an open loop.
func (s Scenario) WarmupUsers() int {
	if s.Load.Closed() {
		return min(s.Warmup, int(s.Load.Peak()))
	}
	return min(s.Warmup, 4, cmp.Or(s.Load.Cap, 4))
}

// Validate reports a mistake, by the name of the field in perftest.Scenario.
func (s Scenario) Validate() error {
	if err := s.Load.Validate(s.Requests, s.Duration); err != nil {
		return err
	}
	switch {
	case s.Workload == nil:
		return errors.New("Scenario.Workload is not set: give one such as fixtures.Synthetic(100, 300)")
	case slices.ContainsFunc(slices.Collect(maps.Keys(s.Labels)), func(key string) bool { return strings.TrimSpace(key) == "" }):
		return errors.New("Scenario.Labels has an empty key: give each label a name, such as gpu")
	case s.Warmup < 0 || s.Warmup > load.MaxRequests:
		return fmt.Errorf("Scenario.Warmup is %d: give 0 to %d requests", s.Warmup, load.MaxRequests)
	case s.Timeout < 0 || s.Timeout > load.MaxSpan:
		return fmt.Errorf("Scenario.Timeout is %v: give up to a year, or 0 for %v", s.Timeout, defaultTimeout)
	case !(s.CancelShare >= 0 && s.CancelShare <= 1):
		return fmt.Errorf("Scenario.CancelShare is %v: give a share from 0 to 1, such as 0.1", s.CancelShare)
	case s.StopWhenDecided && s.Requests == 0:
		return errors.New("Scenario.StopWhenDecided needs a ceiling: set Scenario.Requests")
	case s.StopWhenDecided && (s.Load.Staged || s.Load.Listed):
		return errors.New("Scenario.StopWhenDecided would judge a changing load by its start: use it with Users, Rate, Poisson or Bursty")
	}
	return nil
}

// Describe returns what a Result keeps of the scenario.
func (s Scenario) Describe() metrics.Scenario {
	shape := s.Load
	d := metrics.Scenario{
		Name: s.Name, Load: shape.String(), Stages: shape.StageNames(),
		Requests: s.Requests, Duration: s.Duration, Warmup: s.Warmup, Timeout: s.RequestTimeout(),
		Seed: s.Seed, CancelShare: s.CancelShare, StopWhenDecided: s.StopWhenDecided, ExactSizes: s.ExactSizes,
	}
	if len(s.Labels) > 0 {
		d.Labels = maps.Clone(s.Labels)
	}
	switch {
	case s.Validate() != nil: // the level may be NaN, which JSON cannot hold
		d.CancelShare = 0
	case shape.Closed():
		d.Users = int(shape.Peak())
	default:
		d.Rate = shape.Peak()
	}
	return d
}
