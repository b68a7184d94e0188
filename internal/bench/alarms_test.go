//go:build linux

package bench

import (
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	a "github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A busy machine bunches tokens and delays requests, which must not look like a server that buffers or falls behind.
func TestABusyMachineRaisesNoFalseAlarm(t *testing.T) {
	demonstration(t)
	busy := exec.CommandContext(t.Context(), "sh", "-c", "while :; do :; done")
	require.NoError(t, busy.Start())
	t.Cleanup(func() { _ = busy.Wait() }) // the test's context has killed it

	configs := []mockserver.Config{
		{TTFT: 20 * ms, TPOT: 2 * ms}, {TTFT: 300 * ms, TPOT: ms}, {TTFT: 50 * ms, TPOT: 5 * ms, Jitter: 0.5},
		{TTFT: 20 * ms, TPOT: 2 * ms, TokensPerEvent: 4}, {TTFT: 30 * ms, TPOT: 5 * ms, Slots: 8},
	}
	var runs, verdicts, slow, alarms int
	for seed := range uint64(40) {
		for _, c := range configs {
			c.Seed = seed
			s := perftest.Scenario{Load: perftest.Users(20), Requests: 40, Workload: fixtures.Synthetic(20, []int{3, 10, 40}[seed%3])}
			if seed%2 == 1 {
				s.Load = perftest.Rate(20)
				s.Requests = 20
			}
			r, err := perftest.Measure(t.Context(), perftest.Serve(t, mockserver.New(c)), s)
			require.NoError(t, err)
			pace := 4 * c.TPOT
			judged := judge.All(r, []perftest.SLO{
				a.TPOT().P(50).AtMost(pace), a.Speed().P(50).AtLeast(float64(time.Second / pace)), a.ITL().P(50).AtMost(4 * pace),
				a.Stall().Max().AtMost(250 * ms), a.Goodput(a.TPOT().Limit(pace)).AtLeast(0.5),
			})
			runs++
			for _, v := range judged.Verdicts {
				verdicts++
				switch v.Reason {
				case metrics.ReasonSlowGenerator:
					slow++
				case metrics.ReasonBuffered:
					alarms++
					t.Logf("TPOT %v, seed %d: %v", c.TPOT, seed, v)
				}
			}
			for _, w := range judged.Warnings {
				if !slices.Contains([]metrics.WarningKind{metrics.WarningBundled, metrics.WarningSlowGenerator}, w.Kind) {
					alarms++
					t.Logf("TPOT %v, seed %d: %s", c.TPOT, seed, w)
				}
			}
		}
	}
	t.Logf("%d runs, %d verdicts: %d false alarms, and %d inconclusive for a late generator", runs, verdicts, alarms, slow)
	assert.Zero(t, alarms)
}
