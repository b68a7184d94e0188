package spec

import (
	"fmt"
	"time"

	"github.com/streamslo/streamslo/internal/load"
)

// A Load says when requests are due. Its schedule depends only on it and the scenario's Seed.
// perftest.Users, Rate and their kin make one. Its methods return a changed copy. A mistake in one is reported when it is run.
type Load load.Opaque

// A Stage is a stretch of a load. SLOs can be scoped to it by its name.
type Stage struct {
	// Name is "stage 1" and so on if empty.
	Name     string
	Duration time.Duration
	// Load is Users, Rate, Poisson or Bursty. Here its level may be 0.
	Load Load
	// RampTo, if set, is a load of the same kind to which the level moves in a straight line.
	RampTo Load
}

// Think makes a user wait this long after each reply. In an open loop it spaces a conversation's turns.
func (l Load) Think(d time.Duration) Load { return l.ThinkBetween(d, d) }

// ThinkBetween is [Load.Think] with seeded waits, spread evenly over a range.
func (l Load) ThinkBetween(shortest, longest time.Duration) Load {
	return l.with(func(s *load.Shape) { s.ThinkMin, s.ThinkMax = shortest, longest })
}

// MaxInFlight caps an open loop's requests in flight; without it the cap is 10,000.
// The wait for a slot counts in a request's latency and against its timeout.
func (l Load) MaxInFlight(n int) Load {
	return l.with(func(s *load.Shape) {
		s.Cap = n
		if n < 1 {
			s.Err = fmt.Errorf("MaxInFlight(%d): give 1 or more", n)
		}
	})
}

// ColdConnections stops connections from being opened before the clock starts,
// so that the first requests' TTFT includes the handshakes.
func (l Load) ColdConnections() Load { return l.with(func(s *load.Shape) { s.Cold = true }) }

// StartAtOnce makes all users start together. On the real clock they otherwise start
// 250µs apart, within a second in all, to keep the generator's own burst out of TTFT.
func (l Load) StartAtOnce() Load { return l.with(func(s *load.Shape) { s.Burst = true }) }

// String describes the load, as in "50 users".
func (l Load) String() string { return load.Of(l).String() }

func (l Load) with(change func(*load.Shape)) Load {
	shape := load.Of(l)
	change(&shape)
	return load.As[Load](shape)
}
