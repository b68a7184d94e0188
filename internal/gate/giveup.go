package gate

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// openingRequests is how many requests must fail, from the first on, for a run to give up.
const openingRequests = 10

// A canPassFunc reports whether a run could still pass after its first n requests failed like those in opening.
type canPassFunc func(opening *metrics.Result, n int) bool

func canStillPass(s engine.Scenario, slos []judge.SLO) canPassFunc {
	return func(opening *metrics.Result, n int) bool {
		return judge.CanStillPass(slos, opening, n, s.MaxRequests())
	}
}

// giveUp is the observer that stops a run whose first requests all fail, as they do with a wrong URL, key or model.
type giveUp struct {
	canStillPass canPassFunc // nil never gives up
	about        metrics.Result

	mu sync.Mutex
	// opening holds the failures among the first requests, and failures counts all.
	opening   []metrics.Request
	failures  int
	succeeded bool
	// askAt is the count of failures at which the SLOs are next asked. It doubles, as asking may be slow.
	askAt int
	why   error
}

func (g *giveUp) Observe(f *engine.Finished) bool {
	if g.canStillPass == nil || f.Order == 0 || measure.Interrupted(f.Request) {
		return false
	}
	n, ask := g.count(f)
	if !ask {
		return false
	}
	opening := g.about
	opening.Requests = slices.Clone(g.opening) // it is full, so it no longer changes
	if g.canStillPass(&opening, n) {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.why = cmp.Or(g.why, fmt.Errorf("the first %d requests all failed, with %v", n, g.opening[0].Failure))
	return true
}

// count notes f, and reports whether it is time to ask the SLOs about the first n failures.
func (g *giveUp) count(f *engine.Finished) (n int, ask bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if f.Request.Failure == nil {
		g.succeeded = true
		return 0, false
	}
	g.failures++
	n, ask = g.failures, !g.succeeded && g.failures >= g.askAt
	if f.Order <= openingRequests {
		g.opening, n, ask = append(g.opening, *f.Request), openingRequests, true
	}
	if ask = ask && len(g.opening) == openingRequests && g.why == nil; ask {
		g.askAt = 2 * n
	}
	return n, ask
}

// err is why the run gave up, unless it had sent all its requests anyway.
func (g *giveUp) err(r *metrics.Result, s engine.Scenario) error {
	if planned := s.MaxRequests(); planned > 0 && len(r.Requests) >= planned {
		return nil
	}
	return engine.WithReason(metrics.IncompleteFailures, g.why)
}
