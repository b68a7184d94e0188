package watch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// openingRequests is how many requests must fail, from the first on, for a run to give up.
const openingRequests = 10

// A CanPassFunc reports whether a run could still pass after its first n requests failed like those in opening.
type CanPassFunc func(opening *metrics.Result, n int) bool

// GiveUp stops a run whose first requests all fail, as they do with a wrong URL, key or model. about describes the run.
func GiveUp(s engine.Scenario, about metrics.Result, canStillPass CanPassFunc) engine.Observer {
	return &giveUp{canStillPass: canStillPass, about: about, planned: s.MaxRequests()}
}

type giveUp struct {
	planned      int
	canStillPass CanPassFunc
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
	if f.Order == 0 || measure.Interrupted(f.Request) {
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
	ask = ask && len(g.opening) == openingRequests && g.why == nil
	if ask {
		g.askAt = 2 * n
	}
	return n, ask
}

// Finish says why the run gave up, unless it had sent all its requests anyway.
func (g *giveUp) Finish(_ context.Context, r *metrics.Result) error {
	if g.planned > 0 && len(r.Requests) >= g.planned {
		return nil
	}
	return engine.WithReason(metrics.IncompleteFailures, g.why)
}
