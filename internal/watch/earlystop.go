package watch

import (
	"context"
	"sync"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// EarlyStop ends a run of s as soon as the decider says so.
func EarlyStop(s engine.Scenario, d *judge.Decider) engine.Observer {
	return &earlyStop{scenario: s, decider: d}
}

type earlyStop struct {
	scenario engine.Scenario
	mu       sync.Mutex
	decider  *judge.Decider
	decided  bool
}

func (e *earlyStop) Observe(f *engine.Finished) bool {
	if f.Warmup {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.decided = e.decided || e.decider.Add(f.Request)
	return e.decided
}

func (e *earlyStop) Finish(_ context.Context, r *metrics.Result) error {
	r.StoppedEarly = e.decided && len(r.Requests) < e.scenario.Requests
	if e.scenario.Shape().Random() && !e.decided {
		measure.Warn(r, measure.Warningf(metrics.WarningEarlyStop,
			"a random load can only fail early, as a quiet start can hide an overload: to pass early, use a number of users or an even rate"))
	}
	return nil
}
