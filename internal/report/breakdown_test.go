package report

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
)

func TestBreakdownAddsUpToMeanTTFT(t *testing.T) {
	r := runOf(4, func(q *metrics.Request, _ []time.Duration) {
		switch q.ID {
		case 0:
			q.CapWait, q.Sent, q.Connect, q.TCP = 30*ms+1, q.Due+36*ms+2, 9*ms+1, 3*ms
		case 3:
			q.Sent, q.Failure = q.Due+time.Hour, &metrics.Failure{Kind: metrics.FailureTruncated}
		}
	})
	r.Virtual = false
	assert.Equal(t, []Part{
		{Name: "In-flight cap", Mean: 10 * ms, Clock: "client"},
		{Name: "Send lag", Mean: 2 * ms, Clock: "client"},
		{Name: "Connection", Mean: 3 * ms, Clock: "client"},
		{Name: "TCP", Within: "Connection", Mean: ms, Clock: "client"},
		{Name: "Waiting for the server", Mean: 200*ms + 1, Clock: "client"},
	}, Breakdown(r))
	mean, err := measure.TTFT.Stat(measure.Mean).Of(r)
	require.NoError(t, err)
	assert.Equal(t, time.Duration(mean.X), total(Breakdown(r)))
}

func TestBreakdownOfTheWait(t *testing.T) {
	type server = metrics.ServerMetrics
	type timing = metrics.ServerTiming
	for name, c := range map[string]struct {
		timed  int
		timing timing
		server *server
		want   []string
	}{
		"silent server": {},
		"replies with both": {4, timing{Queue: 50 * ms, Prefill: 120 * ms}, nil, []string{
			"Server queue 50ms (from the replies)", "Prefill 120ms (from the replies)", "Server front end and network 30ms ()",
		}},
		"llama.cpp": {4, timing{Prefill: 120 * ms}, &server{Prefill: 119 * ms}, []string{
			"Prefill 120ms (from the replies)", "Server queue, front end and network 80ms (the server does not report its queue)",
		}},
		"only a queue": {4, timing{Queue: 50 * ms}, nil, []string{
			"Server queue 50ms (from the replies)", "Prefill, server front end and network 150ms (the server does not report its prefill)",
		}},
		"some replies": {1, timing{Queue: 50 * ms, Prefill: 120 * ms}, nil, []string{
			"Server queue 50ms (from the 1 of 4 replies with timings, which waited 200ms)",
			"Prefill 120ms (from the 1 of 4 replies with timings, which waited 200ms)", "Server front end and network 30ms ()",
		}},
		"vLLM": {server: &server{Requests: 4, Queue: 50 * ms, Prefill: 120 * ms, TTFT: 190 * ms}, want: []string{
			"Server queue 50ms (from /metrics)", "Prefill 120ms (from /metrics)", "Other server time 20ms (from /metrics)", "Server front end and network 10ms ()",
		}},
		"SGLang": {server: &server{Requests: 4, Queue: 50 * ms, TTFT: 190 * ms}, want: []string{
			"Server queue 50ms (from /metrics)", "Prefill and other server time 140ms (from /metrics)", "Server front end and network 10ms ()",
		}},
		"rounding": {server: &server{Prefill: 200*ms + 1, TTFT: 200*ms + 1}, want: []string{
			"Prefill 200.000001ms (from /metrics)", "Server front end and network 0s ()",
		}},
		"others' traffic": {server: &server{Requests: 90, Prefill: 260 * ms, TTFT: 260 * ms}, want: []string{
			"Prefill 260ms (from /metrics, which counted 90 requests to this run's 4)",
			"Server front end and network unknown (the server's figures exceed the wait by 60ms)",
		}},
	} {
		r := runOf(4, func(q *metrics.Request, _ []time.Duration) {
			if q.ID < c.timed {
				q.Server = c.timing
			}
		})
		r.Server = c.server
		var got []string
		for _, p := range Breakdown(r)[4:] {
			mean := p.Mean.String()
			if p.Unknown {
				mean = "unknown"
			}
			got = append(got, fmt.Sprintf("%s %s (%s)", p.Name, mean, p.Note))
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestBreakdownText(t *testing.T) {
	golden(t, "breakdown.txt", BreakdownText(failing())+"\n")
	assert.Empty(t, BreakdownText(&metrics.Result{}))
	assert.Empty(t, BreakdownText(runOf(2, func(q *metrics.Request, _ []time.Duration) { q.Events = 0 })), "nothing was streamed")
	assert.Contains(t, BreakdownText(passing()), "cached prompt tokens: 0%")
	assert.NotContains(t, BreakdownText(runOf(2, func(q *metrics.Request, _ []time.Duration) { q.InputEstimated = true })), "cached")
}
