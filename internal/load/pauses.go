package load

import (
	"runtime"
	"sort"
	"time"

	"github.com/streamslo/streamslo/perftest/metrics"
)

const (
	pauseTick     = 10 * time.Millisecond
	shortestPause = 5 * time.Millisecond
)

type pause struct{ from, to time.Duration }

// Pauses are the spells in which the process was kept from running, in order.
type Pauses []pause

// WatchPauses notes when the process is kept from running, as times since zero.
// The function that it returns ends the watch.
func WatchPauses(zero time.Time) (finish func() Pauses) {
	var pauses Pauses
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		timer := time.NewTimer(pauseTick)
		defer timer.Stop()
		for last := false; !last; {
			due := time.Since(zero) + pauseTick
			timer.Reset(pauseTick)
			select {
			case <-timer.C:
				runtime.Gosched() // a timer's goroutine jumps the run queue; readers do not
			case <-stop:
				last = true
			}
			if now := time.Since(zero); now-due >= shortestPause && now > 0 {
				pauses = append(pauses, pause{max(0, due), now})
			}
		}
	}()
	return func() Pauses {
		close(stop)
		<-stopped
		return pauses
	}
}

// Attribute sets r.Generator, and the Doubt of each request that a pause may have delayed.
func (pauses Pauses) Attribute(r *metrics.Result) {
	before := make([]time.Duration, len(pauses)+1)
	for i, p := range pauses {
		before[i+1] = before[i] + p.to - p.from
		r.Generator.LongestPause = max(r.Generator.LongestPause, p.to-p.from)
	}
	r.Generator.Paused = before[len(pauses)]
	for i := range r.Requests {
		q := &r.Requests[i]
		first := sort.Search(len(pauses), func(i int) bool { return pauses[i].to > q.Sent })
		end := sort.Search(len(pauses), func(i int) bool { return pauses[i].from > q.Done })
		if end > first {
			// A pause may have begun a tick before it was seen.
			q.Doubt = min(before[end]-before[first], Wakeups*r.Generator.LongestPause) + pauseTick
		}
	}
}

// Wakeups is how many pauses can delay one moment, however long the reply: to connect, to write and to read.
const Wakeups = 3
