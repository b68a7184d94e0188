package load

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streamslo/streamslo/perftest/metrics"
)

const (
	// On the real clock users start this far apart, within longestSpread in all,
	// or the generator's own opening burst would land in TTFT.
	startGap      = 250 * time.Microsecond
	longestSpread = time.Second
	// A simulated user that sends this many requests in a millisecond will never reach a Duration.
	spinRequests = 1000
)

// errSpin is the only error of [Plan.Run].
func (p Plan) errSpin() error {
	remedy := "give the load a think time, or the mock a NetworkDelay"
	if !p.Shape.Staged {
		remedy += ", or set Scenario.Requests"
	}
	return errors.New("replies or refusals such as 429 take no virtual time, so the run's time would never pass: " + remedy)
}

// runClosed gives user u the requests u, u+n, u+2n and so on. With a shared counter,
// who sent what would depend on timing, and runs could be neither repeated nor sharded.
func (p Plan) runClosed(ctx context.Context) error {
	var ready, done sync.WaitGroup
	var zero time.Time
	var spun atomic.Bool
	begun := make(chan struct{})
	for u := range int(p.Shape.Peak()) {
		if !p.owns(u) || p.ended(u, 0) {
			continue
		}
		ready.Add(1)
		done.Go(func() {
			if !p.user(ctx, u, sync.OnceValue(func() time.Time {
				ready.Done()
				<-begun
				return zero
			})) {
				spun.Store(true)
			}
		})
	}
	ready.Wait()
	zero = p.Begin()
	close(begun)
	done.Wait()
	if spun.Load() {
		return p.errSpin()
	}
	return nil
}

// user runs one user. zero waits for the run to begin. It returns false if time stood still.
func (p Plan) user(ctx context.Context, u int, zero func() time.Time) bool {
	defer zero()
	users := int(p.Shape.Peak())
	skew, offset := p.stagger(u, users)

	var c Conversation
	var conversations, turn int
	var free, lap time.Duration
	for n := 0; ctx.Err() == nil; n++ {
		id := n*users + u
		due, active := p.Shape.NextActive(u, free)
		if n == 0 || due > free {
			due += offset
		}
		if !active || p.ended(id, due) {
			break
		}
		if p.Virtual && p.Requests == 0 && n > 0 && n%spinRequests == 0 {
			if due-lap < time.Millisecond {
				return false
			}
			lap = due
		}
		if c == nil {
			c, turn = p.Open(conversations*users+u), 0
			conversations++
		} else if !c.Prepare() {
			break
		}
		epoch := zero().Add(skew)
		if c == nil || !p.await(ctx, id, epoch.Add(due)) {
			break
		}
		ok := c.Send(metrics.Request{ID: id, Turn: turn, Stage: p.Shape.StageAt(due), Due: due}, epoch)
		turn++
		if !ok || turn >= c.Turns() {
			c = nil
		}
		free = time.Since(epoch) + p.Shape.Think(p.Seed, id)
	}
	return true
}

// stagger keeps users from starting together. In virtual time user u's clock runs u nanoseconds
// behind, which breaks ties in the code under test and stays out of its own figures.
func (p Plan) stagger(u, users int) (skew, offset time.Duration) {
	switch {
	case p.Virtual:
		return time.Duration(u), 0
	case p.Shape.Burst:
		return 0, 0
	}
	spread := longestSpread
	if p.Duration > 0 {
		spread = min(spread, p.Duration/10)
	}
	return 0, time.Duration(u) * min(startGap, spread/time.Duration(users))
}
