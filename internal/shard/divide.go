package shard

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/streamslo/streamslo/internal/endpoint"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/text"
)

// ErrOnlyRun refuses a call in which every shard would send the whole load.
var ErrOnlyRun = errors.New("only Run can be sharded, not Bench, Capacity, Compare, Measure or Sweep: " +
	"leave this test out with -run or -skip and run it without PERFTEST_SHARD, or call Run in a subtest for each load")

// Divides reports a valid scenario that the shards cannot send between them.
func Divides(sh endpoint.Shard, s engine.Scenario) error {
	tooFew := func(what string) error {
		return fmt.Errorf("%s cannot be divided among %d shards: raise that, or use fewer shards", what, sh.Count)
	}
	switch shape := s.Shape(); {
	case s.StopWhenDecided:
		return errors.New("Scenario.StopWhenDecided cannot be sharded, as no shard sees all the requests: drop it, or unset PERFTEST_SHARD")
	case shape.Closed() && int(shape.Peak()) < sh.Count:
		return tooFew(text.Count(int(shape.Peak()), "user"))
	case sh.Count > 0 && shape.Cap%sh.Count != 0: // arrivals are divided evenly, so fewer slots would queue more
		return tooFew(fmt.Sprintf("MaxInFlight(%d)", shape.Cap))
	case s.MaxRequests() > 0 && s.MaxRequests() < sh.Count:
		return tooFew(text.Count(s.MaxRequests(), "request"))
	}
	return nil
}

// weights are the requests that each shard sends, where the scenario fixes that, or else its users.
// Even shares would cut short a run that fits its budget, whenever the users do not divide evenly.
func weights(sh endpoint.Shard, s engine.Scenario) Weights {
	shape, w := s.Shape(), make(Weights, sh.Count)
	users := sh.Count
	if shape.Closed() {
		users = int(shape.Peak())
	}
	w.Deal(cmp.Or(s.MaxRequests(), users), users)
	if s.MaxRequests() > 0 {
		w.Deal(s.Warmup, s.WarmupUsers())
	}
	return w
}
