package recipes

import (
	"net/http"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/perftest"
)

// slots is a service's package-level limit on calls to the model.
var slots = make(chan struct{}, 2)

func withSlots(t testing.TB) perftest.Endpoint {
	proxy := proxyToModel(t)
	return perftest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			proxy.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}))
}

// With four users on two slots, a request waits 400ms for a slot and then 200ms for its first token.
var queued = []perftest.SLO{
	assertions.TTFT().Max().AtLeast(600*ms - time.Microsecond),
	assertions.TTFT().Max().AtMost(600*ms + time.Microsecond),
}

// The trouble: the channel was made outside the simulation, so the clock does not move while a request waits on it.
func TestAPackageLevelChannelStopsTheClock(t *testing.T) {
	assertStuck(t, withSlots, `semaphore_test\.go`)
}

// The recipe: from a test in the service's own package, make the channel again inside the simulation.
// Put the old one back, as a simulation's channel is fatal to use outside it. Such a test cannot be parallel.
func TestAChannelMadeAgain(t *testing.T) {
	perftest.Run(t, perftest.Simulated(func(t testing.TB) perftest.Endpoint {
		was := slots
		slots = make(chan struct{}, cap(was))
		t.Cleanup(func() { slots = was })
		return withSlots(t)
	}), fourUsers, queued...)
}

var weighted = semaphore.NewWeighted(2)

// Or use semaphore.Weighted, which makes a channel for each wait, and so needs nothing from the test.
func TestAWeightedSemaphore(t *testing.T) {
	perftest.Run(t, perftest.Simulated(func(t testing.TB) perftest.Endpoint {
		proxy := proxyToModel(t)
		return perftest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if weighted.Acquire(r.Context(), 1) == nil {
				defer weighted.Release(1)
				proxy.ServeHTTP(w, r)
			}
		}))
	}), fourUsers, queued...)
}
