package perftest

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/internal/infer"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/seed"
	"github.com/streamslo/streamslo/perftest/metrics"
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
	j := newJob(t)
	defer j.close()
	c := &comparer{job: j, scenario: s}
	for _, slo := range slos {
		c.slos = append(c.slos, judge.DifferenceOf(slo))
	}
	got, err := c.run(pair)
	if err != nil {
		r := refuse(t, j, s, err)
		return Comparison{r, r}
	}
	publish(t, got.Base, nil)
	conclude(t, got.Candidate, nil)
	return got
}

type comparer struct {
	job      *job
	scenario Scenario
	slos     []judge.Difference
	sides    []*side
	blocks   [2][]*Result
	// nextIndex is the first conversation of the next block, so that a file's prompts go on.
	nextIndex int
	salt      *uint64 // nil if simulated
}

func (c *comparer) run(pair Pair) (Comparison, error) {
	looks, err := c.looks(pair)
	if err != nil {
		return Comparison{}, err
	}
	if c.sides, err = c.job.open(c.scenario, c.check, pair.Base, pair.Candidate); err != nil {
		return Comparison{}, err
	}
	if c.sides[0].link == nil { // simulated, so a second block would add nothing
		looks = []int{1}
	}
	covered := slices.ContainsFunc(c.slos, func(d judge.Difference) bool { return d.Stat.Metric != nil && d.Stat.Metric.CoversFailures })
	c.job.allows = func([]metrics.Request, int) bool { return covered }
	var got Comparison
	for _, blocks := range looks {
		complete := true
		for complete && len(c.blocks[0]) < blocks {
			if complete, err = c.addBlock(); err != nil {
				return Comparison{}, err
			}
		}
		got = c.judge(len(looks))
		undecided := slices.ContainsFunc(got.Candidate.Verdicts, func(v metrics.Verdict) bool { return v.Status == metrics.Inconclusive })
		failed := slices.ContainsFunc(got.Candidate.Verdicts, func(v metrics.Verdict) bool { return v.Status == metrics.Fail })
		if !complete || failed || !undecided {
			break
		}
	}
	return got, nil
}

func (c *comparer) looks(pair Pair) ([]int, error) {
	_, baseSimulated := pair.Base.(Simulated)
	_, candidateSimulated := pair.Candidate.(Simulated)
	switch blocks := cmp.Or(pair.Blocks, 10); {
	case len(c.slos) == 0:
		return nil, errors.New("Compare has no SLO: give one such as assertions.TTFT().P(90).AddsAtMost(5*time.Millisecond)")
	case baseSimulated != candidateSimulated && pair.Base != nil && pair.Candidate != nil:
		return nil, errors.New("Pair.Base and Pair.Candidate are on different clocks: make both Simulated, or neither")
	case blocks < infer.MinBlocks || blocks%2 != 0:
		return nil, fmt.Errorf("Pair.Blocks is %d: give an even number, at least %d", blocks, infer.MinBlocks)
	case pair.MaxBlocks != 0 && pair.MaxBlocks < blocks || pair.MaxBlocks%2 != 0:
		return nil, fmt.Errorf("Pair.MaxBlocks is %d: give an even number, at least the %d of Pair.Blocks, or 0", pair.MaxBlocks, blocks)
	case c.scenario.StopWhenDecided:
		return nil, errors.New("Scenario.StopWhenDecided would make blocks differ: drop it, and set Pair.MaxBlocks")
	default:
		return infer.Looks(blocks, max(blocks, pair.MaxBlocks)), nil
	}
}

func (c *comparer) check(e Endpoint) error {
	var errs []error
	for _, d := range c.slos {
		errs = append(errs, d.Validate(c.scenario.describe(), e.Price))
	}
	return errors.Join(errs...)
}

// addBlock runs the scenario once on each side, and reports whether both ran to the end.
func (c *comparer) addBlock() (complete bool, err error) {
	n, s := len(c.blocks[0]), c.scenario
	// One salt for all blocks keeps shared prefixes warm. A trace repeats its rows, so it needs a new one.
	if base := c.sides[0].link; base != nil && (n == 0 || s.Load.shape.Listed) {
		c.salt = new(base.salt(s.Seed))
		if l := c.sides[1].link; l.runs == nil && !l.virtual {
			*c.salt = rand.Uint64()
		}
	}
	p := pass{salt: c.salt, tagAll: true}
	if n > 0 {
		s.Seed = seed.Mix(s.Seed, uint64(n))
	}
	if !s.Load.shape.Listed { // there, an index is a row of the trace
		p.firstIndex = c.nextIndex
	}

	complete = true
	for _, i := range [2][2]int{{0, 1}, {1, 0}}[n%2] { // AB, then BA, so that a steady drift cancels
		r := &Result{Scenario: s.describe()}
		if p.salt != nil {
			p.tag = strconv.Itoa(i+1) + tag(*p.salt)
		}
		if complete {
			if r, err = c.sides[i].run(c.job.t, s, p); r == nil {
				return false, err
			}
		}
		complete = complete && err == nil
		c.blocks[i] = append(c.blocks[i], r)
		if sent := len(r.Requests); sent > 0 {
			c.nextIndex = max(c.nextIndex, p.firstIndex+r.Requests[sent-1].ID+1)
		}
	}
	return complete, nil
}

// tag is a word that differs with the salt and is always as long.
func tag(salt uint64) string { return fmt.Sprint(10_000 + seed.Mix(salt)%90_000) }

func (c *comparer) judge(looks int) Comparison {
	base, candidate := measure.Chain(c.blocks[0]...), measure.Chain(c.blocks[1]...)
	var verdicts []metrics.Verdict
	for _, d := range c.slos {
		verdicts = append(verdicts, d.Compare(c.blocks[0], c.blocks[1], looks))
	}
	base = judge.With(base, nil)
	base.Test, base.Test.Exploratory = c.job.test, true
	candidate.Test = c.job.test
	candidate.Incomplete = cmp.Or(candidate.Incomplete, base.Incomplete)
	if base.Incomplete == "" {
		for _, v := range judge.OnRun(base, verdicts) {
			v.Name += " of the base"
			verdicts = append(verdicts, v)
		}
	}
	for r, name := range map[*Result]string{base: "base", candidate: "candidate"} {
		if r.Scenario.Name != "" {
			name = r.Scenario.Name + ", " + name
		}
		r.Scenario.Name = name
	}
	return Comparison{base, judge.With(candidate, verdicts)}
}
