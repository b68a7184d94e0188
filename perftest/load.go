package perftest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/streamslo/streamslo/internal/load"
)

// A Load says when requests are due. Its schedule depends only on it and the scenario's Seed.
// Its methods return a changed copy. A mistake in one is reported when it is run.
type Load struct{ shape load.Shape }

// Users is a closed loop: each of n users sends its next request when its last reply has ended.
// They share a scenario's Requests evenly.
func Users(n int) Load { return Load{load.Steady(load.Closed, float64(n), 0)} }

// Rate is an open loop: requests are evenly spaced, the first at time zero, however slow the replies.
func Rate(perSecond float64) Load { return Load{load.Steady(load.Even, perSecond, 0)} }

// Poisson is an open loop with the random gaps of independent users.
func Poisson(perSecond float64) Load { return Load{load.Steady(load.Poisson, perSecond, 0)} }

// Bursty is an open loop with gamma-distributed gaps. cv is their standard deviation
// over their mean: 1 is [Poisson], and more is burstier.
func Bursty(perSecond, cv float64) Load { return Load{load.Steady(load.Gamma, perSecond, cv)} }

// Arrivals is an open loop with a request at each of the given times, which must not fall.
// The run ends with them, so it needs no Requests or Duration.
func Arrivals(at []time.Duration) Load {
	return Load{load.Shape{Listed: true, Times: slices.Clone(at)}}
}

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

// Stages runs stages one after another. They are all of users or all of rates.
// The run ends with them, so it needs no Duration.
func Stages(stages ...Stage) Load {
	shape := load.Shape{Staged: true}
	if len(stages) == 0 {
		shape.Err = errors.New("Stages has no stage: give at least one")
	}
	for i, stage := range stages {
		name := cmp.Or(stage.Name, fmt.Sprint("stage ", i+1))
		if len(stage.RampTo.shape.Segments) == 0 && !stage.RampTo.shape.Listed {
			stage.RampTo = stage.Load
		}
		seg, err := load.Ramp(stage.Load.shape, stage.RampTo.shape)
		switch {
		case err != nil:
			shape.Err = fmt.Errorf("stage %q: Load and RampTo %w", name, err)
		case stage.Load.shape.Options != load.Options{} || stage.RampTo.shape.Options != load.Options{}:
			shape.Err = fmt.Errorf("stage %q has an option such as Think: set it on the Load that Stages returns", name)
		case slices.Contains(shape.StageNames(), name):
			shape.Err = fmt.Errorf("two stages are named %q: give each its own name", name)
		}
		seg.Name, seg.Duration = name, stage.Duration
		shape.Segments = append(shape.Segments, seg)
	}
	return Load{shape}
}

// Think makes a user wait this long after each reply. In an open loop it spaces a conversation's turns.
func (l Load) Think(d time.Duration) Load { return l.ThinkBetween(d, d) }

// ThinkBetween is [Load.Think] with seeded waits, spread evenly over a range.
func (l Load) ThinkBetween(shortest, longest time.Duration) Load {
	l.shape.ThinkMin, l.shape.ThinkMax = shortest, longest
	return l
}

// MaxInFlight caps an open loop's requests in flight; without it the cap is 10,000.
// The wait for a slot counts in a request's latency and against its timeout.
func (l Load) MaxInFlight(n int) Load {
	if l.shape.Cap = n; n < 1 {
		l.shape.Err = fmt.Errorf("MaxInFlight(%d): give 1 or more", n)
	}
	return l
}

// ColdConnections stops connections from being opened before the clock starts,
// so that the first requests' TTFT includes the handshakes.
func (l Load) ColdConnections() Load {
	l.shape.Cold = true
	return l
}

// StartAtOnce makes all users start together. On the real clock they otherwise start
// 250µs apart, within a second in all, to keep the generator's own burst out of TTFT.
func (l Load) StartAtOnce() Load {
	l.shape.Burst = true
	return l
}

// String describes the load, as in "50 users".
func (l Load) String() string { return l.shape.String() }
