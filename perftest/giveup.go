package perftest

import (
	"fmt"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// openingRequests is how many requests must fail, from the first on, for a run to give up.
const openingRequests = 10

// An opening watches a run's first requests for a wrong URL, key or model.
type opening struct {
	sent   int
	failed []metrics.Request
	// hopeless is why the run gave up, or nil.
	hopeless error
}

// opens reports whether the request about to be sent is one of the first, warm-up included.
func (rn *runner) opens() bool {
	rn.mu.Lock()
	defer rn.mu.Unlock()
	rn.opening.sent++
	return rn.allows != nil && rn.opening.sent <= openingRequests
}

// opened takes one of those requests when it has ended.
func (rn *runner) opened(q *metrics.Request) {
	if q.Failure == nil || q.Failure.Kind == metrics.FailInterrupted {
		return
	}
	rn.mu.Lock()
	defer rn.mu.Unlock()
	o := &rn.opening
	if o.failed = append(o.failed, *q); len(o.failed) == openingRequests && !rn.allows(o.failed) {
		o.hopeless = fmt.Errorf("the first %d requests all failed (check the URL, key and model), with %v", openingRequests, o.failed[0].Failure)
		rn.stop(o.hopeless)
	}
}
