package perftest_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	a "github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

// Each of its 11 slots takes 250ms for a request, so it serves 11 users or 44 requests a second with no queue.
var elevenSlots = mockserver.Config{TTFT: 240 * ms, TPOT: 10 * ms, Slots: 11}

var noQueue = a.TTFT().Max().AtMost(241 * ms)

func capacity(t *testing.T, target perftest.Target, from, to perftest.Load, slos ...perftest.SLO) (c perftest.Curve, seen *spy) {
	seen = spyOn(t, func(t testing.TB) {
		c = perftest.Capacity(t, target, scenario(perftest.Load{}, 220, 2), from, to, slos...)
	})
	return c, seen
}

func TestCapacityMatchesTheClosedForm(t *testing.T) {
	t.Parallel()
	target := mock(elevenSlots, priced(perftest.Price{PerHour: 3.168}))

	users, seen := capacity(t, target, perftest.Users(1), perftest.Users(100), noQueue)
	assert.False(t, seen.failed)
	assert.Equal(t, 11.0, users.Capacity)
	assert.False(t, users.AtCeiling)
	assert.InDelta(t, 10, users.CostPerMtokOut, 1e-9) // 88 tokens a second
	var tried []int
	for _, r := range users.Runs {
		tried = append(tried, r.Scenario.Users)
		assert.Equal(t, r != users.Best, r.Test.Exploratory)
	}
	assert.Equal(t, []int{1, 2, 4, 8, 10, 11, 12, 16}, tried)
	assert.Contains(t, seen.String(), "capacity: 11 users, at $10 a million output tokens")

	rate, _ := capacity(t, target, perftest.Rate(5), perftest.Rate(500), noQueue)
	assert.LessOrEqual(t, rate.Capacity, 44.0)
	assert.GreaterOrEqual(t, rate.Capacity, 44/1.02)
}

func TestABurstThatAQueueAbsorbsIsNotCapacity(t *testing.T) {
	t.Parallel()
	lenient := a.TTFT().P(90).AtMost(time.Minute)
	c, _ := capacity(t, mock(elevenSlots), perftest.Rate(10), perftest.Rate(10_000), lenient)
	assert.GreaterOrEqual(t, c.Capacity, 44/1.02)
	assert.LessOrEqual(t, c.Capacity, 44/0.98)

	c, seen := capacity(t, mock(steady), perftest.Rate(500), perftest.Rate(10_000), lenient)
	assert.Zero(t, c.Capacity)
	assert.True(t, seen.failed)
	assert.Contains(t, seen.String(), "under twice a reply's 110ms")

	s := scenario(perftest.Load{}, 220, 2)
	s.StopWhenDecided = true
	c = perftest.Capacity(t, mock(elevenSlots), s, perftest.Rate(20), perftest.Rate(100), a.TTFT().P(90).AtMost(250*ms))
	assert.InEpsilon(t, 44, c.Capacity, 0.02)
}

func TestRepliesOfVariedLengthAreNotAQueue(t *testing.T) {
	c := steady
	c.Jitter = 0.2
	for seed := range uint64(20) {
		s := perftest.Scenario{Workload: fixtures.Varied(fixtures.Fixed(5), fixtures.LogNormal(8, 30)), Duration: 30 * time.Second, Seed: seed}
		curve := perftest.Capacity(t, mock(c), s, perftest.Poisson(1), perftest.Poisson(2), a.TTFT().P(50).AtMost(time.Second))
		assert.True(t, curve.AtCeiling, "seed %d", seed)
	}
}

func TestTheEndsOfASearch(t *testing.T) {
	c, seen := capacity(t, mock(elevenSlots), perftest.Users(2), perftest.Users(5), noQueue)
	assert.False(t, seen.failed)
	assert.Equal(t, 5.0, c.Capacity)
	assert.True(t, c.AtCeiling)
	assert.True(t, math.IsNaN(c.CostPerMtokOut))

	for want, c := range map[string]struct {
		target   perftest.Target
		from, to perftest.Load
		slos     []perftest.SLO
	}{
		"1 of 1 SLO failed":  {mock(elevenSlots), perftest.Users(20), perftest.Users(30), []perftest.SLO{noQueue}},
		"the budget ran out": {mock(elevenSlots, budgeted(perftest.Budget{Requests: 500})), perftest.Users(1), perftest.Users(30), []perftest.SLO{noQueue}},
		"it needs 1000":      {mock(elevenSlots), perftest.Users(1), perftest.Users(30), []perftest.SLO{a.TTFT().P(99.9).AtMost(time.Hour)}},
		"has no SLO":         {mock(elevenSlots), perftest.Users(1), perftest.Users(30), nil},
		"of one kind":        {mock(elevenSlots), perftest.Users(1), perftest.Rate(30), []perftest.SLO{noQueue}},
		"lower load first":   {mock(elevenSlots), perftest.Rate(9), perftest.Rate(3), []perftest.SLO{noQueue}},
		"the rate is NaN":    {mock(elevenSlots), perftest.Rate(1), perftest.Rate(math.NaN()), []perftest.SLO{noQueue}},
		"too few to occupy":  {mock(elevenSlots), perftest.Users(1), perftest.Users(300), []perftest.SLO{noQueue}},
	} {
		got, seen := capacity(t, c.target, c.from, c.to, c.slos...)
		assert.True(t, seen.failed, want)
		assert.Contains(t, seen.String(), want)
		assert.Zero(t, got.Capacity, want)
	}
}

func TestChildSweep(t *testing.T) {
	onlyAsChild(t)
	runs := perftest.Sweep(t, mock(elevenSlots), scenario(perftest.Load{}, 30, 2), []perftest.Load{perftest.Users(12), perftest.Rate(10)}, noQueue)
	require.Len(t, runs, 2)
	t.Log("same curve:", runs[0].Test.Curve != "" && runs[0].Test.Curve == runs[1].Test.Curve)
}

func TestASweepIsSubtests(t *testing.T) {
	out, code := child(t, nil, "-test.run=^TestChildSweep$", "-test.v")
	assert.Equal(t, 1, code)
	assert.Contains(t, out, "--- FAIL: TestChildSweep/12_users")
	assert.Contains(t, out, "--- PASS: TestChildSweep/10_rps")
	assert.Regexp(t, `capacity_test.go:\d+: 1 of 1 SLO failed`, out)
	assert.Contains(t, out, `-run '^TestChildSweep$/^12_users$'`)
	assert.Contains(t, out, "same curve: true")
}
