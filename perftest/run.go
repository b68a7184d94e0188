package perftest

import (
	"fmt"
	"testing"

	"github.com/streamslo/streamslo/internal/gate"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/text"
)

// Run runs a scenario against a target, and fails the test unless every SLO passes.
//
// A failed request also fails it, unless an ErrorRate or Goodput SLO is there to judge that.
// So does a run that is cut short by its budget, or by the approach of go test's -timeout.
// If the first ten requests all fail and no SLO allows that, the run ends there.
// The test then goes on, with the Result. Bad input stops it before any request is sent.
//
// With PERFTEST_SHARD=i/n it sends one share, to any endpoint not from [Serve], and skips the rest of the test.
// With PERFTEST_SHARD=merge it sends nothing, and judges what the shards left.
func Run(t testing.TB, target Target, s Scenario, slos ...SLO) *Result {
	t.Helper()
	c := begin(t)
	defer c.end()
	to := c.target(target)
	if c.gate.Sharded(to) {
		return c.runSharded(to.Endpoint, s, internalSLOs(slos))
	}
	r, err := c.gate.Run(c.ctx, to, s.internal(), internalSLOs(slos))
	if err != nil {
		return c.refuse(s, err)
	}
	c.conclude(r, nil)
	return r
}

// runSharded is Run for a shard or the merge.
func (c *testCall) runSharded(e *gate.Endpoint, s Scenario, slos []judge.SLO) *Result {
	t, setting := c.t, c.gate.Env.Shard
	t.Helper()
	job, err := c.gate.ShardJob(t.Context(), e, s.internal(), slos)
	if err != nil {
		return c.refuse(s, err)
	}
	if setting.Merge {
		r, err := c.gate.Merge(job, *e, slos)
		if err != nil {
			return c.refuse(s, err)
		}
		c.conclude(r, nil)
		return r
	}
	r, dir, err := c.gate.SendShard(c.ctx, job, *e, slos)
	if err != nil {
		t.Fatalf("shard %d of %d: %s", setting.Index, setting.Count, text.Clean(err.Error()))
		return r
	}
	// The rest of the test would judge one share, so only the merge runs it.
	message := fmt.Sprintf("shard %d of %d left %s in %s, not judged: when all have ended, run the test with PERFTEST_SHARD=merge",
		setting.Index, setting.Count, text.Count(len(r.Requests), "request"), text.Clean(dir))
	if !verbose() {
		fmt.Printf("%s: %s\n", t.Name(), message) // a skip is silent, and the binary ends with PASS
	}
	t.Skipf("%s", message)
	return r
}
