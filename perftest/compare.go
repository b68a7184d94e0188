package perftest

import (
	"testing"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/internal/gate"
	"github.com/streamslo/streamslo/internal/judge"
)

// A Pair is two targets to compare. Both are Simulated, or neither is.
type Pair struct {
	Base, Candidate Target
	// Blocks is how many times the scenario runs on each side before the first verdict:
	// an even number, at least 4. The default is 10.
	Blocks int
	// MaxBlocks, if higher, lets the blocks double until every SLO is decided, up to this many.
	MaxBlocks int
}

// A Comparison holds each side's blocks, pooled. The verdicts are in Candidate.
type Comparison struct{ Base, Candidate *Result }

// Compare runs one scenario against two targets, and fails the test unless the candidate
// is within every SLO of the base and no request fails that an ErrorRate or Goodput SLO does not judge.
//
// The scenario is one block. Blocks alternate between the sides, so that drift hits both, and
// send the same prompts but for a first word, so that the sides cannot warm each other's prefix cache.
// With a tolerance d, an SLO fails if the change is beyond d and its interval excludes zero, passes
// if it is within d and the interval excludes 2d, and is otherwise inconclusive.
// Simulated targets run once each, and compare exactly. Each side has its own Endpoint.Budget.
func Compare(t testing.TB, pair Pair, s Scenario, slos ...assertions.Difference) Comparison {
	t.Helper()
	c := begin(t)
	defer c.end()
	var differences []judge.Difference
	for _, slo := range slos {
		differences = append(differences, judge.DifferenceOf(slo))
	}
	targets := gate.Pair{Base: c.target(pair.Base), Candidate: c.target(pair.Candidate), Blocks: pair.Blocks, MaxBlocks: pair.MaxBlocks}
	base, candidate, err := c.gate.Compare(c.ctx, targets, s.internal(), differences)
	if err != nil {
		r := c.refuse(s, err)
		return Comparison{r, r}
	}
	c.publish(base, nil)
	c.conclude(candidate, nil)
	return Comparison{base, candidate}
}
