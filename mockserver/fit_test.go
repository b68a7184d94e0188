package mockserver_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

var variedTraffic = fixtures.Varied(fixtures.Uniform(100, 500), fixtures.Uniform(15, 45))

func measureMock(t *testing.T, c mockserver.Config, w perftest.Workload, loads ...perftest.Load) (results []*metrics.Result) {
	t.Helper()
	for i, load := range loads {
		results = append(results, measureScenario(t, c, perftest.Scenario{Load: load, Workload: w, Requests: 24 + 12*i, Seed: uint64(i)}))
	}
	return results
}

func measureScenario(t *testing.T, c mockserver.Config, s perftest.Scenario) (r *metrics.Result) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var err error
		r, err = perftest.Measure(t.Context(), perftest.Serve(t, mockserver.New(c)), s)
		require.NoError(t, err)
	})
	return r
}

func TestFitRecoversKnownConfigs(t *testing.T) {
	const ms, us = time.Millisecond, time.Microsecond
	users := []perftest.Load{perftest.Users(1), perftest.Users(3), perftest.Users(12)}
	for name, c := range map[string]struct {
		want      mockserver.Config
		tolerance float64
		workload  perftest.Workload
		loads     []perftest.Load
	}{
		"plain":    {want: mockserver.Config{TTFT: 200 * ms, TPOT: 20 * ms}},
		"slots":    {want: mockserver.Config{TTFT: 200 * ms, TPOT: 20 * ms, Slots: 5}},
		"one slot": {want: mockserver.Config{TTFT: 50 * ms, TPOT: 10 * ms, Slots: 1}},
		"prefill":  {want: mockserver.Config{TTFT: 50 * ms, TPOT: 20 * ms, PrefillPerToken: 400 * us}},
		"bundles":  {want: mockserver.Config{TTFT: 50 * ms, TPOT: 20 * ms, TokensPerEvent: 3}},
		"batching": {want: mockserver.Config{TTFT: 80 * ms, TPOT: 10 * ms, TPOTPerReply: 2 * ms}, tolerance: 0.03},
		"slots that are never all decoding": {tolerance: 0.03,
			want: mockserver.Config{TTFT: 900 * ms, TPOT: 2 * ms, PrefillPerToken: 2 * ms, Slots: 8}},
		"chunked prefill": {tolerance: 0.05,
			want: mockserver.Config{TTFT: 30 * ms, TPOT: 10 * ms, TPOTPerReply: 3 * ms, PrefillPerToken: 500 * us, PrefillChunk: 100, Slots: 4}},
		"open loop": {tolerance: 0.05, loads: []perftest.Load{perftest.Users(1), perftest.Poisson(3), perftest.Poisson(12)},
			want: mockserver.Config{TTFT: 100 * ms, TPOT: 10 * ms, TPOTPerReply: 2 * ms, PrefillPerToken: 200 * us, Slots: 6}},
		"think time": {loads: []perftest.Load{perftest.Users(1), perftest.Users(10).ThinkBetween(0, time.Second)},
			want: mockserver.Config{TTFT: 200 * ms, TPOT: 20 * ms, Slots: 3}},
		"prompts of one size": {tolerance: 0.1, workload: fixtures.Varied(fixtures.Fixed(300), fixtures.Uniform(15, 45)),
			want: mockserver.Config{TTFT: 100 * ms, TPOT: 10 * ms, PrefillPerToken: 500 * us, PrefillChunk: 150, Slots: 4}},
	} {
		t.Run(name, func(t *testing.T) {
			if c.workload == nil {
				c.workload = variedTraffic
			}
			if c.loads == nil {
				c.loads = users
			}
			got, report, err := mockserver.FitWithReport(measureMock(t, c.want, c.workload, c.loads...)...)
			require.NoError(t, err)
			assert.True(t, report.Reliable(), "%s", report)
			require.NoError(t, got.Validate())

			near := func(field string, want, got float64) { assert.InDelta(t, want, got, c.tolerance*want, field) }
			near("TTFT", c.want.TTFT.Seconds(), got.TTFT.Seconds())
			near("PrefillPerToken", c.want.PrefillPerToken.Seconds(), got.PrefillPerToken.Seconds())
			near("PrefillChunk", float64(c.want.PrefillChunk), float64(got.PrefillChunk))
			near("TPOT", c.want.TPOT.Seconds(), got.TPOT.Seconds())
			near("TPOTPerReply", c.want.TPOTPerReply.Seconds(), got.TPOTPerReply.Seconds())
			near("Jitter", c.want.Jitter, got.Jitter)
			assert.Equal(t, c.want.Slots, got.Slots)
			assert.Equal(t, c.want.TokensPerEvent, got.TokensPerEvent)
		})
	}
}

// Jitter hides how the wait divides between TTFT and prefill, so only their sum for a typical prompt can be held.
func TestFitUnderJitter(t *testing.T) {
	const ms, us = time.Millisecond, time.Microsecond
	wait := func(c mockserver.Config) time.Duration { return c.TTFT + 300*c.PrefillPerToken }
	for _, want := range []mockserver.Config{
		{TTFT: 280 * ms, TPOT: 15 * ms, Jitter: 0.25},
		{TTFT: 100 * ms, TPOT: 20 * ms, TPOTPerReply: 4 * ms, PrefillPerToken: 500 * us, Slots: 4, Jitter: 0.3},
	} {
		for want.Seed = range uint64(4) {
			got, _, err := mockserver.FitWithReport(measureMock(t, want, variedTraffic, perftest.Users(1), perftest.Users(3), perftest.Users(12))...)
			require.NoError(t, err)
			assert.InEpsilon(t, wait(want), wait(got), 0.15, want.Seed)
			assert.InEpsilon(t, want.TPOT, got.TPOT, 0.05, want.Seed)
			assert.InEpsilon(t, want.Jitter, got.Jitter, 0.15, want.Seed)
			assert.InDelta(t, want.TPOTPerReply, got.TPOTPerReply, 0.2*float64(want.TPOTPerReply), want.Seed)
			assert.Equal(t, want.Slots, got.Slots, want.Seed)
		}
	}
}

func smallRuns(t *testing.T, c mockserver.Config) []*metrics.Result {
	return measureMock(t, c, fixtures.Varied(fixtures.Uniform(100, 500), fixtures.Fixed(5)), perftest.Users(1), perftest.Users(4))
}

func TestFitCountsWordsNotTheServersTokens(t *testing.T) {
	want := mockserver.Config{TTFT: 50 * time.Millisecond, TPOT: 20 * time.Millisecond, PrefillPerToken: time.Millisecond}
	results := smallRuns(t, want)
	for _, r := range results {
		for i := range r.Requests {
			r.Requests[i].InputTokens *= 5
		}
	}
	got, _, err := mockserver.FitWithReport(results...)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestAGoodTwinIsReliable(t *testing.T) {
	results := smallRuns(t, mockserver.Config{TTFT: 100 * time.Millisecond, TPOT: 10 * time.Millisecond})
	_, report, err := mockserver.FitWithReport(results...)
	require.NoError(t, err)
	assert.True(t, report.Reliable())
	require.Len(t, report.Runs, 2)
	assert.Equal(t, mockserver.RunFit{Load: "1 user"}, report.Runs[0])
	assert.Contains(t, report.String(), "The runs show no limit on slots")
}

func TestFitSaysWhenItIsPoor(t *testing.T) {
	// The server was slower during one of three runs.
	usual := smallRuns(t, mockserver.Config{TTFT: 100 * time.Millisecond, TPOT: 10 * time.Millisecond})
	slow := smallRuns(t, mockserver.Config{TTFT: 160 * time.Millisecond, TPOT: 10 * time.Millisecond})
	results := []*metrics.Result{usual[0], slow[0], usual[1]}
	twin, report, err := mockserver.FitWithReport(results...)
	require.NoError(t, err)
	require.InEpsilon(t, 100*time.Millisecond, twin.TTFT, 0.01)

	assert.InDelta(t, 100.0/160-1, report.Runs[1].TTFT, 0.01)
	assert.InDelta(t, 200.0/140-1, report.Runs[1].Throughput, 0.01)
	assert.False(t, report.Reliable())
	assert.Regexp(t, `(?s)good\n1 user +-37[^\n]*POOR\n[^\n]*good\nThe fit is poor`, report.String())
}

func TestFitSaysWhenTheRunsDoNotDetermineTheSlots(t *testing.T) {
	c := mockserver.Config{TTFT: 400 * time.Millisecond, TPOT: 2 * time.Millisecond, Slots: 4, Jitter: 0.5}
	measure := func(requests int) (results []*metrics.Result) {
		for i, users := range []int{1, 12} {
			results = append(results, measureScenario(t, c,
				perftest.Scenario{Load: perftest.Users(users), Workload: variedTraffic, Requests: requests, Seed: uint64(i)}))
		}
		return results
	}
	// Under this much jitter, thirty requests a run give the wrong count.
	short := measure(30)
	_, report, err := mockserver.FitWithReport(short...)
	require.NoError(t, err)
	assert.Equal(t, 5, report.Slots)
	assert.Equal(t, []int{4}, report.OtherSlots)
	assert.Contains(t, report.String(), "the twin has 5, but 4 fits about as well. Measure again with more requests")

	// The advice works.
	_, report, err = mockserver.FitWithReport(measure(150)...)
	require.NoError(t, err)
	assert.Equal(t, 4, report.Slots)
	assert.True(t, report.Reliable(), "%s", report)
}

func TestFitOfAServerThatTakesNoTime(t *testing.T) {
	_, _, err := mockserver.FitWithReport(smallRuns(t, mockserver.Config{})...)
	assert.ErrorContains(t, err, "no result has requests that overlap")
}

func TestFitRefusesUnsuitableResults(t *testing.T) {
	good := smallRuns(t, mockserver.Config{TTFT: 100 * time.Millisecond, TPOT: 10 * time.Millisecond})
	solo, busy := good[0], good[1]
	with := func(change func(*metrics.Result)) []*metrics.Result {
		r := *busy
		r.Requests = slices.Clone(r.Requests)
		change(&r)
		return []*metrics.Result{solo, &r}
	}
	withEach := func(change func(*metrics.Request)) []*metrics.Result {
		return with(func(r *metrics.Result) {
			for i := range r.Requests {
				change(&r.Requests[i])
			}
		})
	}
	faster := smallRuns(t, mockserver.Config{TTFT: 5 * time.Millisecond, TPOT: time.Millisecond})

	for _, c := range []struct {
		want    string
		results []*metrics.Result
	}{
		{"add a run of Users(1)", nil},
		{"add a run of Users(1)", []*metrics.Result{busy}},
		{"add a run of several users", []*metrics.Result{solo, solo}},
		{"result 2 is nil", []*metrics.Result{solo, nil}},
		{"result 2 (4 users) was cut short (out of budget)", with(func(r *metrics.Result) { r.Incomplete = "out of budget" })},
		{`of model "other"`, with(func(r *metrics.Result) { r.Target.Model = "other" })},
		{"too few replies of two or more token events (4,", with(func(r *metrics.Result) { r.Requests = r.Requests[:4] })},
		{"too few replies of two or more token events (0,", withEach(func(q *metrics.Request) { q.OutputTokens, q.Events = 1, 1 })},
		{"has a failed request", with(func(r *metrics.Result) { r.Requests[7].Failure = &metrics.Failure{Kind: metrics.FailureTimeout} })},
		{"no CancelShare", with(func(r *metrics.Result) { r.Requests[7].Cancelled = true })},
		{"not streamed", with(func(r *metrics.Result) { r.Requests[7].Events = 0 })},
		{"times of request 7 are out of order", with(func(r *metrics.Result) { r.Requests[7].Done = 0 })},
		{"100% of its prompts served from a cache", withEach(func(q *metrics.Request) { q.CachedTokens = q.InputTokens })},
		{"over 5 million output tokens", withEach(func(q *metrics.Request) { q.OutputTokens = 1 << 30 })},
		{"no mock behaves like all these runs", []*metrics.Result{solo, faster[1]}},
	} {
		_, _, err := mockserver.FitWithReport(c.results...)
		assert.ErrorContains(t, err, c.want)
	}
}

func ExampleFitWithReport() {
	// These files were left by two runs under PERFTEST_REPORT_DIR. Run's own results serve as well.
	var results []*perftest.Result
	for _, path := range []string{"one-user.json", "eight-users.json"} {
		r, err := perftest.LoadResult(path)
		if err != nil {
			fmt.Println(err)
			return
		}
		results = append(results, r)
	}
	switch twin, report, err := mockserver.FitWithReport(results...); {
	case err != nil:
		fmt.Println(err)
	case !report.Reliable():
		fmt.Println("measure again:", report)
	default:
		fmt.Println(twin.Save("testdata/twin.json"))
	}
}
