package perftest

import (
	"fmt"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// openingRequests is how many requests must fail, from the first on, for a run to give up.
const openingRequests = 10

// allowsFunc reports whether the SLOs allow a run to open with n failures like these.
type allowsFunc func(sample []metrics.Request, n int) bool

// An opening watches a run's first requests for a wrong URL, key or model.
type opening struct {
	sent int
	// first holds the failures among the first requests, and failures counts all.
	first     []metrics.Request
	failures  int
	succeeded bool
	// askAt is the count of failures at which the SLOs are next asked. It doubles, as asking may be slow.
	askAt int
	// hopeless is why the run gave up, or nil.
	hopeless error
}

// opens reports whether the request about to be sent is one of the first, warm-up included.
func (rn *runner) opens() bool {
	rn.mu.Lock()
	defer rn.mu.Unlock()
	rn.opening.sent++
	return rn.opening.sent <= openingRequests
}

// ended takes a request that has ended, and gives up if failures are all that the run has to show.
func (rn *runner) ended(q *metrics.Request, opens bool) {
	if rn.allows == nil || q.Failure != nil && q.Failure.Kind == metrics.FailureInterrupted {
		return
	}
	rn.mu.Lock()
	defer rn.mu.Unlock()
	o := &rn.opening
	if q.Failure == nil {
		o.succeeded = true
		return
	}
	if o.failures++; opens {
		o.first = append(o.first, *q)
	}
	n := o.failures
	if opens {
		n = openingRequests
	}
	if len(o.first) < openingRequests || o.hopeless != nil || !opens && (o.succeeded || n < o.askAt) {
		return
	}
	if o.askAt = 2 * n; !rn.allows(o.first, n) {
		o.hopeless = fmt.Errorf("the first %d requests all failed, with %v", n, o.first[0].Failure)
		rn.stop(o.hopeless)
	}
}
