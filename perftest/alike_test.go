package perftest_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	a "github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

func TestShorterRepliesAreNoGain(t *testing.T) {
	s, e2e := scenario(perftest.Users(2), 10, 300), a.E2E().P(50)
	baseline := e2e.NoWorseThan(filepath.Join(t.TempDir(), "b.json"), 0.05)
	record(t, mock(steady), s, baseline)
	for name, c := range map[string]struct {
		candidate mockserver.Config
		want      metrics.Reason
	}{
		"two tokens":                  {mockserver.Config{TTFT: 100 * ms, TPOT: 10 * ms, ReplyTokens: 2}, metrics.ReasonNotComparable},
		"shorter, which hides a loss": {mockserver.Config{TTFT: 100 * ms, TPOT: 12 * ms, ReplyTokens: 240}, metrics.ReasonNotComparable},
		"a token shorter":             {mockserver.Config{TTFT: 100 * ms, TPOT: 10 * ms, ReplyTokens: 299}, ""},
		"shorter, and also faster":    {mockserver.Config{TTFT: 50 * ms, TPOT: 5 * ms, ReplyTokens: 240}, ""},
	} {
		compared, _ := compare(t, perftest.Pair{Base: mock(steady), Candidate: mock(c.candidate)}, s, e2e.WorseByAtMost(0.05))
		r, _ := try(t, mock(c.candidate), s, baseline)
		assert.Equal(t, []metrics.Reason{c.want}, reasons(compared.Candidate), name)
		assert.Equal(t, []metrics.Reason{c.want}, reasons(r), name)
	}
}

func TestABaselineIsRefusedForAnotherWorkload(t *testing.T) {
	turns := func(followUp int) perftest.Workload {
		return fixtures.Conversation(fixtures.Fixed(3), fixtures.Synthetic(20, 5), fixtures.Synthetic(followUp, 5))
	}
	groups := func(n int) perftest.Workload { return fixtures.SharedPrefix(n, 500, fixtures.Synthetic(20, 5)) }
	for _, change := range [][2]perftest.Workload{{turns(4000), turns(10)}, {groups(200), groups(1)}} {
		slo := a.TTFT().P(90).NoWorseThan(filepath.Join(t.TempDir(), "b.json"), 0.05)
		s := perftest.Scenario{Load: perftest.Users(4), Requests: 60, Workload: change[0]}
		record(t, mock(steady), s, slo)
		perftest.Run(t, mock(mockserver.Config{TTFT: 50 * ms, TPOT: 10 * ms}), s, slo)

		s.Workload = change[1]
		r, seen := try(t, mock(steady), s, slo)
		assert.Equal(t, []metrics.Reason{metrics.ReasonBaseline}, reasons(r))
		assert.Contains(t, seen.String(), "workload")
	}
}

func TestAComparisonOfMostlyFailuresCannotPass(t *testing.T) {
	for share, want := range map[float64]metrics.Reason{0.95: metrics.ReasonFailedRequests, 0.1: ""} {
		side := mock(withFaults(steady, mockserver.Fault{Kind: mockserver.Status, Share: share}))
		c, _ := compare(t, perftest.Pair{Base: side, Candidate: side}, scenario(perftest.Users(5), 100, 5), a.ErrorRate().AddsAtMost(0.01))
		assert.Equal(t, []metrics.Reason{want}, reasons(c.Candidate))
	}
}

func TestCuttingOnlyTheLongestRepliesIsNoGain(t *testing.T) {
	s := perftest.Scenario{Load: perftest.Users(10), Requests: 200, Workload: fixtures.Mix(
		fixtures.Part{Name: "short", Weight: 98, Workload: fixtures.Synthetic(20, 50)}, fixtures.Part{Name: "long", Weight: 2, Workload: fixtures.Synthetic(20, 80)})}
	capped := mock(mockserver.Config{TTFT: 100 * ms, TPOT: 13 * ms, ReplyTokens: 50})
	c, _ := compare(t, perftest.Pair{Base: mock(steady), Candidate: capped}, s, a.E2E().P(99).WorseByAtMost(0.05))
	assert.Equal(t, []metrics.Reason{metrics.ReasonNotComparable}, reasons(c.Candidate))
}

func TestInputTokensNeedTheServersCount(t *testing.T) {
	r, _ := try(t, mock(withFaults(steady, mockserver.Fault{Kind: mockserver.NoUsage})), oneRequest(2), a.InputTokens().Min().AtLeast(20))
	assert.Equal(t, []metrics.Reason{metrics.ReasonMissingData}, reasons(r))
}
