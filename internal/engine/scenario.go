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
	"github.com/streamslo/streamslo/internal/setting"
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

const defaultTimeout = 5 * time.Minute

// A Scenario is the user's, with what follows from it.
type Scenario spec.Scenario

// Shape is the scenario's load.
func (s Scenario) Shape() load.Shape { return load.Of(s.Load) }

// Parts are the kinds of traffic that the workload says it has, or nil if it does not say.
func (s Scenario) Parts() []string {
	if w, ok := s.Workload.(interface{ Parts() []string }); ok {
		return w.Parts()
	}
	return nil
}

// RequestTimeout is the limit on one request.
func (s Scenario) RequestTimeout() time.Duration { return cmp.Or(s.Timeout, defaultTimeout) }

// MaxRequests is the most that a scenario sends, or 0 if only time limits it.
func (s Scenario) MaxRequests() int {
	if listed := len(s.Shape().Times); listed > 0 {
		return min(listed, cmp.Or(s.Requests, listed))
	}
	return s.Requests
}

// WarmupUsers is as many users as the load has, or a few for an open loop.
func (s Scenario) WarmupUsers() int {
	if s.Shape().Closed() {
		return min(s.Warmup, int(s.Shape().Peak()))
	}
	return min(s.Warmup, 4, cmp.Or(s.Shape().Cap, 4))
}

// Validate reports a mistake, by the name of its setting.
func (s Scenario) Validate() error {
	if err := s.Shape().Validate(s.Requests, s.Duration); err != nil {
		return err
	}
	switch {
	case s.Workload == nil:
		return errors.New("Scenario.Workload is not set: give one such as fixtures.Synthetic(100, 300)")
	case slices.ContainsFunc(slices.Collect(maps.Keys(s.Labels)), func(key string) bool { return strings.TrimSpace(key) == "" }):
		return fmt.Errorf("%v has an empty key: give each label a name, such as gpu", setting.Labels)
	case s.Warmup < 0 || s.Warmup > load.MaxRequests:
		return fmt.Errorf("%v is %d: give 0 to %d requests", setting.Warmup, s.Warmup, load.MaxRequests)
	case s.Timeout < 0 || s.Timeout > load.MaxSpan:
		return fmt.Errorf("%v is %v: give up to a year, or 0 for %v", setting.Timeout, s.Timeout, defaultTimeout)
	case !(s.CancelShare >= 0 && s.CancelShare <= 1):
		return fmt.Errorf("Scenario.CancelShare is %v: give a share from 0 to 1, such as 0.1", s.CancelShare)
	case s.StopWhenDecided && (s.Shape().Staged || s.Shape().Listed):
		return fmt.Errorf("%v would judge a changing load by its start: use it with a steady number of users or a steady rate", setting.StopWhenDecided)
	case s.StopWhenDecided && s.Requests == 0:
		return fmt.Errorf("%v needs a ceiling: set %v", setting.StopWhenDecided, setting.Requests)
	}
	return nil
}

// Describe returns what a Result keeps of the scenario.
func (s Scenario) Describe() metrics.Scenario {
	shape := s.Shape()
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
