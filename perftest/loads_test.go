package perftest_test

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	openai "github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	a "github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

func due(q *metrics.Request) time.Duration { return q.Due }

func TestDurationStopsIssuingAndLetsRepliesFinish(t *testing.T) {
	s := scenario(perftest.Users(2).Think(50*ms), 0, 11)
	s.Duration = 600 * ms
	r := perftest.Run(t, mock(steady), s)
	assert.Equal(t, []time.Duration{0, 0, 250 * ms, 250 * ms, 500 * ms, 500 * ms}, each(r, due))
	assert.Equal(t, 700*ms, r.Requests[5].Done)

	s.Load = perftest.Rate(5)
	assert.Equal(t, []time.Duration{0, 200 * ms, 400 * ms}, each(perftest.Run(t, mock(steady), s), due))
}

func TestWarmupFinishesFirstAndIsLeftOut(t *testing.T) {
	server := mockserver.New(mockserver.Config{TTFT: 100 * ms, ColdStart: time.Minute})
	s := scenario(perftest.Users(2), 4, 1)
	s.Warmup = 3
	r := perftest.Run(t, simulate(server), s, a.TTFT().Max().AtMost(100*ms))
	assert.Len(t, r.Requests, 4)
	assert.Equal(t, metrics.Spend{Requests: 7, Tokens: 7 * 21}, r.Spend)
	log := server.Log()
	assert.False(t, log[3].Arrived.Before(log[2].Ended))
}

func TestStagesHaveTheirOwnFigures(t *testing.T) {
	c := mockserver.Config{TTFT: 500 * ms, Slots: 2}
	r := perftest.Run(t, mock(c), scenario(perftest.Stages(
		perftest.Stage{Name: "calm", Duration: 2 * time.Second, Load: perftest.Users(1)},
		perftest.Stage{Name: "pause", Duration: time.Second, Load: perftest.Users(0)},
		perftest.Stage{Name: "peak", Duration: 2 * time.Second, Load: perftest.Users(4)},
	), 0, 1), a.TTFT().Max().Stage("calm").AtMost(500*ms))
	assert.Equal(t, 2.0, read(t, r, a.RequestsPerSec().Stage("calm")))
	assert.InDelta(t, 4.0, read(t, r, a.RequestsPerSec().Stage("peak")), 1e-6)
	assert.Equal(t, time.Second, read(t, r, a.TTFT().Max().Stage("peak")).Round(time.Microsecond))
	_, err := a.TTFT().Max().Stage("pause").Of(r)
	assert.ErrorContains(t, err, "no request was measured")
}

func TestAnOpenLoopAgainstADeadServerIsBounded(t *testing.T) {
	var open, peak atomic.Int64
	s := scenario(perftest.Rate(1000).MaxInFlight(50), 1000, 1)
	s.Timeout = 10 * time.Second
	r := perftest.Run(t, simulate(onPost(func(_ http.ResponseWriter, r *http.Request) {
		peak.Store(max(peak.Load(), open.Add(1)))
		defer open.Add(-1)
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})), s, anyErrors)
	assert.EqualValues(t, 50, peak.Load())
	require.Len(t, r.Requests, 1000)
	for _, q := range r.Requests {
		require.Equal(t, metrics.FailureTimeout, q.Failure.Kind)
		require.Equal(t, 10*time.Second, q.Done-q.Due)
	}
}

func TestTimeouts(t *testing.T) {
	r := perftest.Run(t, mock(withFaults(steady, mockserver.Fault{Kind: mockserver.Hang, KeepAlive: time.Second})), oneRequest(5), anyErrors)
	assert.Equal(t, 5*time.Minute, r.Requests[0].Done, "the default")

	s := oneRequest(11)
	s.Timeout = 200 * ms
	for range 10 {
		perftest.Run(t, mock(steady), s) // a reply that ends exactly at the timeout is in time
	}
}

func TestUsersWhoCancel(t *testing.T) {
	server := mockserver.New(steady)
	s := scenario(perftest.Users(10), 200, 20)
	s.CancelShare = 0.25
	r := perftest.Run(t, simulate(server), s, a.E2E().Min().AtLeast(290*ms), a.TTFT().Max().AtMost(100*ms))

	var cancelled, seenByServer int
	for _, q := range r.Requests {
		if q.Cancelled {
			cancelled++
			assert.LessOrEqual(t, q.Events, 10)
		}
	}
	for _, entry := range server.Log() {
		if entry.Cancelled {
			seenByServer++
		}
	}
	assert.InDelta(t, 50, cancelled, 15)
	assert.Equal(t, cancelled, seenByServer)
	assert.Zero(t, read(t, r, a.ErrorRate()))
	assert.Equal(t, 1.0, read(t, r, a.Goodput(a.E2E().Limit(time.Second))))
}

func TestCancelledRequestsLeaveOtherFiguresAlone(t *testing.T) {
	c := steady
	c.CacheTokens = 1 << 12
	s := perftest.Scenario{Load: perftest.Users(1), Requests: 20, Warmup: 1, CancelShare: 0.5, Workload: fixtures.SharedPrefix(1, 64, fixtures.Synthetic(36, 20))}
	r := perftest.Run(t, mock(c), s, a.TPOT().Max().AtMost(10*ms))
	assert.Equal(t, 0.64, read(t, r, a.CachedShare()))
	assert.Equal(t, "10ms", r.Verdicts[0].Got)

	r = perftest.Run(t, mock(c, func(e *perftest.Endpoint) { e.NoStream = true }), s)
	assert.Contains(t, r.Warnings[0].Text, "ended before their user could cancel")
}

func TestTheSeedChangesAMocksDraws(t *testing.T) {
	c, s := steady, oneRequest(1)
	c.Jitter = 0.3
	first := perftest.Run(t, mock(c), s).Requests[0].First
	s.Seed = 1
	assert.NotEqual(t, first, perftest.Run(t, mock(c), s).Requests[0].First)
}

func TestConversationsSendTheAnswersBack(t *testing.T) {
	chat := workloadFunc(func(d perftest.Draw) (perftest.Request, error) {
		messages := append(d.History, openai.ChatCompletionMessage{Role: "user", Content: "go on"})
		return perftest.Request{Chat: openai.ChatCompletionRequest{Messages: messages, MaxTokens: 11}, Turns: 3}, nil
	})
	inputs := func(q *metrics.Request) int { return q.InputTokens }

	r := perftest.Run(t, mock(steady), perftest.Scenario{Load: perftest.Users(1), Workload: chat, Requests: 4})
	assert.Equal(t, []int{2, 15, 28, 2}, each(r, inputs))

	r = perftest.Run(t, mock(steady), perftest.Scenario{Load: perftest.Rate(10).Think(time.Second), Workload: chat, Requests: 5})
	assert.Equal(t, []int{2, 15, 28, 2, 15}, each(r, inputs))
	assert.Equal(t, []time.Duration{0, 1200 * ms, 2400 * ms, 100 * ms, 1300 * ms}, each(r, due))
}

func TestCountsFarFromThoseAskedForGetAWarning(t *testing.T) {
	for usage, want := range map[string]string{
		`"prompt_tokens":1000,"completion_tokens":500`: "longer than their limit (one had 500 tokens of 100)",
		`"prompt_tokens":1000,"completion_tokens":10`:  "under half the length asked for",
		`"prompt_tokens":512,"completion_tokens":100`:  "cutting prompts",
		`"prompt_tokens":4000,"completion_tokens":100`: "far more input tokens",
	} {
		r := perftest.Run(t, simulate(onPost(func(w http.ResponseWriter, _ *http.Request) {
			send(w, tokenEvent+`data: {"choices":[],"usage":{`+usage+"}}\n\n"+endEvents)
		})), perftest.Scenario{Load: perftest.Users(1), Requests: 1, Workload: fixtures.Synthetic(1000, 100)})
		assert.Contains(t, fmt.Sprint(r.Warnings), want)
	}
}
