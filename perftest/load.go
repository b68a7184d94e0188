package perftest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/streamslo/streamslo/internal/load"
)

// Users is a closed loop: each of n users sends its next request when its last reply has ended.
// They share a scenario's Requests evenly.
func Users(n int) Load { return load.As[Load](load.Steady(load.Closed, float64(n), 0)) }

// Rate is an open loop: requests are evenly spaced, the first at time zero, however slow the replies.
func Rate(perSecond float64) Load { return load.As[Load](load.Steady(load.Even, perSecond, 0)) }

// Poisson is an open loop with the random gaps of independent users.
func Poisson(perSecond float64) Load { return load.As[Load](load.Steady(load.Poisson, perSecond, 0)) }

// Bursty is an open loop with gamma-distributed gaps. cv is their standard deviation
// over their mean: 1 is [Poisson], and more is burstier.
func Bursty(perSecond, cv float64) Load { return load.As[Load](load.Steady(load.Gamma, perSecond, cv)) }

// Arrivals is an open loop with a request at each of the given times, which must not fall.
// The run ends with them, so it needs no Requests or Duration.
func Arrivals(at []time.Duration) Load {
	return load.As[Load](load.Shape{Listed: true, Times: slices.Clone(at)})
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
		if len(load.Of(stage.RampTo).Segments) == 0 && !load.Of(stage.RampTo).Listed {
			stage.RampTo = stage.Load
		}
		seg, err := load.Ramp(load.Of(stage.Load), load.Of(stage.RampTo))
		switch {
		case err != nil:
			shape.Err = fmt.Errorf("stage %q: Load and RampTo %w", name, err)
		case load.Of(stage.Load).Options != load.Options{} || load.Of(stage.RampTo).Options != load.Options{}:
			shape.Err = fmt.Errorf("stage %q has an option such as Think: set it on the Load that Stages returns", name)
		case slices.Contains(shape.StageNames(), name):
			shape.Err = fmt.Errorf("two stages are named %q: give each its own name", name)
		}
		seg.Name, seg.Duration = name, stage.Duration
		shape.Segments = append(shape.Segments, seg)
	}
	return load.As[Load](shape)
}
