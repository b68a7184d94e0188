package assertions_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	a "github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const ms = time.Millisecond

// run is a Result of n requests a second apart, each with a TTFT of 100ms and 11 tokens 10ms apart.
func run(n int, changes ...func(*metrics.Request)) *metrics.Result {
	r := &metrics.Result{Scenario: metrics.Scenario{Load: "1 req/s", Rate: 1}}
	for i := range n {
		due := time.Duration(i) * time.Second
		q := metrics.Request{ID: i, Due: due, Sent: due, First: due + 100*ms, Done: due + 200*ms, Silence: 10 * ms, Events: 11, OutputTokens: 11}
		for _, change := range changes {
			change(&q)
		}
		r.Requests = append(r.Requests, q)
	}
	return r
}

func first(n int, change func(*metrics.Request)) func(*metrics.Request) {
	return func(q *metrics.Request) {
		if q.ID < n {
			change(q)
		}
	}
}

func late(by time.Duration) func(*metrics.Request) {
	return func(q *metrics.Request) { q.First, q.Done = q.First+by, q.Done+by }
}

func failed(q *metrics.Request)     { q.Failure = &metrics.Failure{Kind: metrics.FailureTimeout} }
func unstreamed(q *metrics.Request) { q.Events = 0 }
func oneToken(q *metrics.Request)   { q.Events, q.OutputTokens, q.Done = 1, 1, q.First }
func answered(q *metrics.Request)   { q.Answered, q.FirstAnswer = true, q.First }
func allAtOnce(q *metrics.Request)  { q.Done = q.First }

type verdictCase struct {
	slo    a.SLO
	r      *metrics.Result
	status string
	detail string
}

func checkAll(t *testing.T, cases []verdictCase) {
	t.Helper()
	for i, c := range cases {
		v := c.slo.Check(c.r)
		assert.Equal(t, c.status, v.Status.String(), "case %d: %+v", i, v)
		assert.Contains(t, v.Detail, c.detail, "case %d", i)
	}
}

func TestNothingPassesByAccident(t *testing.T) {
	cutShort := run(10)
	cutShort.Incomplete = "no budget"
	checkAll(t, []verdictCase{
		{a.TTFT().P(90).AtMost(100 * ms), run(10), "pass", ""},
		{a.TTFT().P(90).AtMost(100*ms - 1), run(10), "fail", "in 10 of 10 requests"},
		{a.TTFT().P(90).AtMost(time.Hour), run(9), "inconclusive", "it needs 10 requests"},
		{a.TTFT().P(99).AtMost(time.Hour), run(99), "inconclusive", "it needs 100 requests"},
		{a.TTFT().P(99).AtMost(time.Hour), run(100), "pass", ""},
		{a.TTFT().P(99.9).AtMost(time.Hour), run(1000), "pass", ""},
		{a.Speed().P(10).AtLeast(1), run(9), "inconclusive", "it needs 10 requests"},
		{a.TPOT().P(90).AtMost(time.Hour), run(10, first(5, oneToken)), "inconclusive", "it needs 20 requests; undefined for 5 requests"},
		{a.TPOT().Max().AtMost(time.Hour), run(10, oneToken), "inconclusive", "it needs 1 request with 2 or more tokens"},
		{a.ITL().Max().AtMost(time.Hour), run(10, oneToken), "inconclusive", "undefined for all 10 requests"},
		{a.TTFAnswer().Max().AtMost(time.Hour), run(10), "inconclusive", "with an answer"},
		{a.TTFAnswer().Max().AtMost(150 * ms), run(10, first(1, answered)), "inconclusive", "ended before answering"},
		{a.TTFAnswer().Max().AtMost(200 * ms), run(10, first(1, answered)), "pass", "undefined for 9 requests"},
		{a.TTFT().Max().AtMost(300), run(10), "fail", "may lack its unit"},
		{a.TTFT().Mean().AtMost(time.Hour), run(10, failed), "inconclusive", "no request succeeded"},
		{a.TTFT().P(50).AtMost(time.Hour), run(10, failed), "fail", "infinitely slow"},
		{a.TTFT().P(50).AtMost(time.Hour), run(10, first(1, unstreamed)), "inconclusive", "1 of 10 replies were not streamed"},
		{a.Goodput(a.TTFT().Limit(time.Hour)).AtLeast(0.5), run(10, first(1, unstreamed)), "inconclusive", "not streamed"},
		{a.Goodput(a.TPOT().Limit(time.Hour)).AtLeast(0.5), run(10, oneToken), "inconclusive", "TPOT is undefined"},
		{a.Goodput(a.TPOT().Limit(time.Hour)).AtLeast(1), run(10, first(3, oneToken)), "pass", ""},
		{a.E2E().P(50).AtMost(time.Hour), run(10, unstreamed), "pass", ""},
		{a.Speed().P(50).AtLeast(1), run(10, first(1, allAtOnce)), "inconclusive", "came all at once"},
		{a.CostPerMtokOut().AtMost(1), run(10), "inconclusive", "no price"},
		{a.ErrorRate().AtMost(1), run(0), "inconclusive", "no request was measured"},
		{a.ErrorRate().AtMost(1), nil, "inconclusive", "there is no Result"},
		{a.ErrorRate().AtMost(1), cutShort, "inconclusive", "cut short"},
		{a.Threshold{}, run(10), "inconclusive", "no metric"},
		{a.Baseline{}, run(10), "inconclusive", "no metric"},
	})
}

func TestConfidence(t *testing.T) {
	p90 := a.TTFT().P(90).AtMost(150 * ms).Confidence(0.95)
	checkAll(t, []verdictCase{
		{p90, run(29), "pass", "0 of 29 past the limit; interval 100ms to 100ms"},
		{p90, run(28), "inconclusive", "interval 100ms to unbounded; it needs about 1 more (29 requests in all)"},
		{p90, run(29, first(1, failed)), "inconclusive", "1 of 29"},
		{p90, run(100, first(4, late(time.Second))), "pass", ""},
		{p90, run(100, first(5, late(time.Second))), "inconclusive", ""},
		{p90, run(100, first(15, late(time.Second))), "inconclusive", ""},
		{p90, run(100, first(16, late(time.Second))), "fail", "interval 1.1s to 1.1s"},
		{a.Speed().P(10).AtLeast(100).Confidence(0.95), run(29), "pass", ""},
		{a.Speed().P(10).AtLeast(100).Confidence(0.95), run(28), "inconclusive", ""},
		{a.Speed().P(10).AtLeast(101).Confidence(0.95), run(28), "fail", ""},
		{a.ErrorRate().AtMost(0.1).Confidence(0.95), run(29), "pass", ""},
		{a.Goodput().AtLeast(0.9).Confidence(0.95), run(28), "inconclusive", ""},
	})
}

func TestASlowGeneratorIsNotBlamedOnTheServer(t *testing.T) {
	const blame = "the load generator ran late"
	lag := func(by time.Duration) func(*metrics.Request) {
		return func(q *metrics.Request) { q.Sent += by; late(by)(q) }
	}
	paused := func(changes ...func(*metrics.Request)) *metrics.Result {
		r := run(10, append(changes, func(q *metrics.Request) { q.Doubt = 60 * ms })...)
		r.Generator = metrics.Generator{Paused: 500 * ms, LongestPause: 50 * ms}
		return r
	}
	closed := run(10, lag(50*ms))
	closed.Scenario = metrics.Scenario{Users: 1}
	hiccup := run(10, lag(50*ms))
	hiccup.Scenario = metrics.Scenario{Users: 10}
	checkAll(t, []verdictCase{
		{a.TTFT().P(90).AtMost(120 * ms), run(10, lag(50*ms)), "inconclusive", blame},
		{a.TTFT().P(90).AtMost(90 * ms), run(10, lag(50*ms)), "fail", ""},
		{a.TTFT().P(90).AtMost(200 * ms), run(10, lag(50*ms)), "pass", ""},
		{a.TTFT().P(90).AtMost(101 * ms), run(10, lag(2*ms)), "fail", ""},
		{a.TTFT().P(90).AtMost(time.Hour), run(10, func(q *metrics.Request) { lag(q.Due)(q) }), "inconclusive", "sent 50% of the declared load"},
		{a.TTFT().P(90).AtMost(time.Hour), hiccup, "pass", ""},
		{a.TTFT().P(90).AtMost(time.Hour), closed, "inconclusive", "sent 80% of the declared load"},
		{a.TTFT().P(90).AtMost(120 * ms), run(10, lag(50*ms), func(q *metrics.Request) { q.CapWait = 50 * ms }), "fail", ""},
		{a.Stall().Max().AtMost(30 * ms), paused(func(q *metrics.Request) { q.Silence = 65 * ms }), "inconclusive", blame},
		{a.Stall().Max().AtMost(30 * ms), paused(func(q *metrics.Request) { q.Silence = 500 * ms }), "fail", ""},
		{a.TPOT().Max().AtMost(11 * ms), paused(), "inconclusive", blame},
		{a.TPOT().Max().AtMost(20 * ms), paused(), "pass", ""},
	})
}

// recorder is all that testify asks of a test.
type recorder struct {
	message string
	stopped bool
}

func (r *recorder) Errorf(format string, args ...any) { r.message += fmt.Sprintf(format, args...) }
func (r *recorder) FailNow()                          { r.stopped = true }

func TestAssertAndRequire(t *testing.T) {
	var rec recorder
	assert.True(t, a.Assert(&rec, run(10), a.TTFT().Max().AtMost(time.Second)))
	a.Require(&rec, run(10))
	assert.Zero(t, rec)

	r := run(10, first(1, failed))
	assert.False(t, a.Assert(&rec, r, a.TTFT().P(50).AtMost(time.Second)))
	assert.Contains(t, rec.message, "1 of 10 requests failed")
	assert.False(t, rec.stopped)
	assert.Empty(t, r.Verdicts)

	a.Require(&rec, run(10), a.TTFT().Max().AtMost(ms))
	assert.True(t, rec.stopped)
	assert.False(t, a.Assert(&rec, nil))
}
