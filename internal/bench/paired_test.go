//go:build linux

package bench

import (
	"fmt"
	"testing"

	a "github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

// The gate errs rarely, not never, so this is no test for CI.
func TestThePairedGatePassesTwins(t *testing.T) {
	demonstration(t)
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			model := perftest.Serve(t, mockserver.New(mockserver.Config{TTFT: 40 * ms, TPOT: 4 * ms, Jitter: 0.2, Seed: seed}))
			block := perftest.Scenario{Load: perftest.Users(50), Requests: 100, Workload: fixtures.Synthetic(20, 8), Seed: seed}
			got := perftest.Compare(t, perftest.Pair{Base: model, Candidate: model, Blocks: 8, MaxBlocks: 64}, block,
				a.TTFT().P(50).WorseByAtMost(0.05), a.TTFT().P(90).WorseByAtMost(0.05), a.TPOT().P(50).WorseByAtMost(0.05))
			t.Logf("decided after %d blocks a side", len(got.Candidate.Requests)/block.Requests)
		})
	}
}
