package perftest_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	a "github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

func TestChildUnreached(t *testing.T) {
	onlyAsChild(t)
	loads := []perftest.Load{perftest.Users(20), perftest.Users(100_000), perftest.Rate(10), perftest.Rate(5000)}
	perftest.Sweep(t, mock(steady), scenario(perftest.Load{}, 20, 5), loads, a.TTFT().Max().AtMost(time.Second))
}

func TestALoadThatDidNotHappenFailsItsStep(t *testing.T) {
	out, _ := child(t, nil, "-test.run=^TestChildUnreached$", "-test.v")
	for _, want := range []string{
		"PASS: TestChildUnreached/20_users", "FAIL: TestChildUnreached/100000_users", "only 20 of the 100000 users had a request",
		"PASS: TestChildUnreached/10_rps", "FAIL: TestChildUnreached/5000_rps", "the server met one burst",
	} {
		assert.Contains(t, out, want)
	}
}

func TestARateThatIsShedIsNotCapacity(t *testing.T) {
	s := scenario(perftest.Load{}, 0, 1)
	s.Duration = 20 * time.Second
	sheds := mock(mockserver.Config{TTFT: time.Second, Slots: 17, MaxQueue: mockserver.NoQueue})
	c := perftest.Capacity(t, sheds, s, perftest.Rate(5), perftest.Rate(200), a.GoodputPerSec(a.TTFT().Limit(2*time.Second)).AtLeast(4))
	assert.InDelta(t, 17.5, c.Capacity, 1.5)

	// Failures that come at every rate are not shedding.
	flaky := mock(withFaults(steady, mockserver.Fault{Kind: mockserver.Status, Share: 0.1}))
	c = perftest.Capacity(t, flaky, s, perftest.Rate(10), perftest.Rate(40), a.GoodputPerSec().AtLeast(4))
	assert.True(t, c.AtCeiling)
}

func TestAStagesRatesAreThoseOfItsOwnTime(t *testing.T) {
	stage := func(name string) perftest.Stage {
		return perftest.Stage{Name: name, Duration: 20 * time.Second, Load: perftest.Rate(5)}
	}
	tenSeconds := mockserver.Config{TTFT: time.Second, TPOT: time.Second}
	r := perftest.Run(t, mock(tenSeconds, priced(perftest.Price{PerHour: 3.6})), scenario(perftest.Stages(stage("a"), stage("b"), stage("c")), 0, 10))
	assert.InDelta(t, 5, read(t, r, a.RequestsPerSec().Stage("b")), 1e-9)
	assert.InDelta(t, 50, read(t, r, a.OutputTokensPerSec().Stage("b")), 1e-9)
	assert.InDelta(t, 20, read(t, r, a.CostPerMtokOut().Stage("b")), 1e-9)

	r = perftest.Run(t, mock(mockserver.Config{TTFT: 500 * ms, Slots: 1}), scenario(perftest.Stages(stage("overloaded")), 0, 1))
	assert.InDelta(t, 2, read(t, r, a.RequestsPerSec().Stage("overloaded")), 1e-9, "its backlog is served later")
}

func TestOnTheRealClockTheFailureThatBoundsASearchIsRunAgain(t *testing.T) {
	var runsAtFour atomic.Int64
	upToSix := sloFunc(func(r *perftest.Result) metrics.Verdict {
		if users := r.Scenario.Users; users > 6 || users == 4 && runsAtFour.Add(1) == 1 {
			return metrics.Verdict{Status: metrics.Fail}
		}
		return metrics.Verdict{Status: metrics.Pass}
	})
	c := perftest.Capacity(t, perftest.Serve(t, mockserver.New(mockserver.Config{})), scenario(perftest.Load{}, 16, 1), perftest.Users(1), perftest.Users(16), upToSix)
	assert.Equal(t, 6.0, c.Capacity)
}

func TestAFailureSaysHowLongItWaitedForAConnection(t *testing.T) {
	twoConnections := func(e *perftest.Endpoint) { e.Client.Transport.(*http.Transport).MaxConnsPerHost = 2 }
	s, slo := scenario(perftest.Users(4), 20, 11), a.TTFT().P(90).AtMost(150*ms)
	_, seen := try(t, mock(steady, twoConnections), s, slo)
	assert.Regexp(t, `Connection +200ms +67%\n +Waiting for the server +100ms +33%`, seen.String())

	_, seen = try(t, mock(mockserver.Config{TTFT: 300 * ms}), s, slo)
	assert.True(t, seen.failed)
	assert.NotContains(t, seen.String(), "where the time went")
}

func TestAStageGetsNoCreditForAStalledReply(t *testing.T) {
	stalls := withFaults(steady, mockserver.Fault{Kind: mockserver.Stall, AfterTokens: 10, Duration: 10 * time.Second})
	r := perftest.Run(t, mock(stalls), scenario(perftest.Stages(perftest.Stage{Name: "a", Duration: 5 * time.Second, Load: perftest.Users(1)}), 0, 100))
	assert.InDelta(t, 2, read(t, r, a.OutputTokensPerSec().Stage("a")), 1e-9)
}

func TestTheWorstWindowOfAThroughputFindsAStall(t *testing.T) {
	stalls := withFaults(steady, mockserver.Fault{Kind: mockserver.Stall, Requests: []int{1}, AfterTokens: 10, Duration: 3 * time.Second})
	r := perftest.Run(t, mock(stalls), scenario(perftest.Users(1), 3, 1000))
	assert.Zero(t, read(t, r, a.OutputTokensPerSec().WorstWindow(2*time.Second)))
}
