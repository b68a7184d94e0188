package gate

import (
	"errors"
	"sync"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// earlyStop is the observer behind Scenario.StopWhenDecided.
type earlyStop struct {
	mu      sync.Mutex
	decider *judge.Decider // nil never stops
	decided bool
}

func (e *earlyStop) Observe(f *engine.Finished) bool {
	if e.decider == nil || f.Warmup {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.decided = e.decided || e.decider.Add(f.Request)
	return e.decided
}

func (e *earlyStop) finish(r *metrics.Result, s engine.Scenario) {
	r.StoppedEarly = e.decided && len(r.Requests) < s.Requests
	if e.decider != nil && s.Load.Random() && !e.decided {
		measure.Warn(r, measure.Warningf(metrics.WarningEarlyStop,
			"a random load can only fail early, as a quiet start can hide an overload: to pass early, use Users or Rate"))
	}
}

func withoutConversations(workload func(engine.Draw) (engine.Request, error)) func(engine.Draw) (engine.Request, error) {
	return func(d engine.Draw) (engine.Request, error) {
		r, err := workload(d)
		if err == nil && r.Turns > 1 {
			err = errors.New("Scenario.StopWhenDecided would judge conversations by their short first turns: drop it")
		}
		return r, err
	}
}
