package shard

import (
	"fmt"
	"math/bits"

	"github.com/streamslo/streamslo/perftest/metrics"
)

// Weights say how much of a run each shard sends. All are above 0.
type Weights []int

// Deal adds requests that are dealt in turn to users, who are dealt in turn to the shards.
func (w Weights) Deal(requests, users int) {
	for u := range users {
		w[u%len(w)] += (requests + users - 1 - u) / users
	}
}

// Share is shard i's part of what is left of a limit, in which 0 means none. The parts add up to
// no more than that. If any shard would get nothing it is an error for all, not a part of 0.
// Under an hourly price dollars go by time, not by requests, so they are divided evenly.
func (w Weights) Share(i int, limit, spent metrics.Spend, hourly bool) (part metrics.Spend, err error) {
	var total int
	for _, weight := range w {
		total += weight
	}
	whole := func(limit, spent int, noun string) (part int) {
		if limit == 0 {
			return 0
		}
		left := max(0, limit-spent)
		var weights, given int
		for j, weight := range w {
			weights += weight
			hi, lo := bits.Mul64(uint64(left), uint64(weights))
			upTo, _ := bits.Div64(hi, lo, uint64(total))
			if int(upTo) == given {
				err = fmt.Errorf("has %d of its %d %s left, too few for %d shards", left, limit, noun, len(w))
			}
			if j == i {
				part = int(upTo) - given
			}
			given = int(upTo)
		}
		return part
	}
	part.Requests, part.Tokens = whole(limit.Requests, spent.Requests, "requests"), whole(limit.Tokens, spent.Tokens, "tokens")
	if limit.USD > 0 {
		left := limit.USD - spent.USD
		part.USD = left * (float64(w[i]) / float64(total))
		if hourly {
			part.USD = left / float64(len(w))
		}
		if !(left/float64(total) > 0) {
			err = fmt.Errorf("has no dollars left for %d shards", len(w))
		}
	}
	return part, err
}
