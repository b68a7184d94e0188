package gate

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	openai "github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/internal/load"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/store"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const ms = time.Millisecond

// queue is a model with this many slots, each of which takes 100ms for a reply.
func queue(slots int) Target {
	return Target{Simulate: func(ctx context.Context, run RunFunc) (*metrics.Result, error) {
		free := make(chan struct{}, slots)
		return run(ctx, Endpoint{Backend: func(_ context.Context, _ *client.Request, emit func(string, bool)) (client.BackendReply, error) {
			free <- struct{}{}
			defer func() { <-free }()
			time.Sleep(100 * ms)
			emit("w", false)
			return client.BackendReply{InputTokens: 1, OutputTokens: 1}, nil
		}}, engine.Clock{Virtual: true})
	}}
}

func users(n int) load.Shape { return load.Steady(load.Closed, float64(n), 0) }

func scenario(n int) engine.Scenario {
	return engine.Scenario{Load: users(n), Requests: 40, Workload: func(engine.Draw) (engine.Request, error) {
		return engine.Request{Chat: openai.ChatCompletionRequest{Messages: []openai.ChatCompletionMessage{{Role: "user", Content: "hi"}}}}, nil
	}}
}

var prompt = []judge.SLO{judge.Threshold{Stat: measure.TTFT.Stat(measure.Max), Limit: float64(150 * ms)}}

func TestAGateRunsJudgesAndPublishesWithNoTest(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		g := &Gate{Env: Env{ReportDir: dir}, Test: metrics.Test{Name: "cli"}}
		defer g.Close()
		r, err := g.Run(t.Context(), queue(2), scenario(4), prompt)
		require.NoError(t, err)
		assert.Equal(t, metrics.ReasonBreach, r.Verdicts[0].Reason)

		pages, err := g.Publish(r, nil)
		require.NoError(t, err)
		stored, err := store.ReadResult(strings.TrimSuffix(pages[0], ".html") + ".json")
		require.NoError(t, err)
		assert.Equal(t, r, stored)
	})
}

func TestSearchAndCompare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := new(Gate)
		found, err := g.Search(t.Context(), queue(5), scenario(1), users(1), users(20), prompt)
		require.NoError(t, err)
		var levels []float64
		for _, r := range found.Runs {
			levels = append(levels, measure.Level(r))
			assert.Equal(t, r != found.Best, r.Test.Exploratory)
		}
		assert.Equal(t, []float64{1, 2, 4, 5, 6, 8}, levels)
		assert.Equal(t, 5.0, found.Capacity)

		_, candidate, err := g.Compare(t.Context(), Pair{Base: queue(4), Candidate: queue(2)}, scenario(4), []judge.Difference{{Stat: measure.TTFT.P(50)}})
		require.NoError(t, err)
		assert.Equal(t, "fail TTFT p50 200ms <= base 100ms +0s: change +100ms", candidate.Verdicts[0].String())
	})
}

func TestEveryKindOfCallMakesTheSameChecks(t *testing.T) {
	var sent atomic.Int64
	bad := Endpoint{Price: metrics.Price{PerHour: -1}, Backend: func(context.Context, *client.Request, func(string, bool)) (client.BackendReply, error) {
		sent.Add(1)
		return client.BackendReply{}, nil
	}}
	g, s, target := new(Gate), scenario(1), Target{Endpoint: &bad}
	_, measureErr := g.Measure(t.Context(), bad, s)
	_, runErr := g.Run(t.Context(), target, s, nil)
	_, searchErr := g.Search(t.Context(), target, s, users(1), users(2), prompt)
	_, _, compareErr := g.Compare(t.Context(), Pair{Base: target, Candidate: target}, s, []judge.Difference{{Stat: measure.TTFT.P(50)}})
	g.Env.ReportDir = t.TempDir()
	job, err := g.ShardJob(t.Context(), &bad, s, nil)
	require.NoError(t, err)
	for _, err := range []error{measureErr, runErr, searchErr, compareErr, job.Refused} {
		assert.ErrorContains(t, err, "Price.PerHour is -1")
	}
	assert.Zero(t, sent.Load())

	r, message := g.Refusal(s, errors.Join(runErr, runErr))
	assert.Equal(t, []any{runErr.Error(), metrics.IncompleteBadInput, false}, []any{message, r.IncompleteReason, r.Passed()})
}

func TestAMistakeInTheEnvironmentStopsOnlyWhatUsesIt(t *testing.T) {
	t.Setenv("PERFTEST_BUDGET_USD", "lots")
	t.Setenv("PERFTEST_API", "grpc")
	g := &Gate{Env: ReadEnv()}
	assert.ErrorContains(t, g.Env.EndpointErr, "PERFTEST_API")
	assert.ErrorContains(t, g.Env.EndpointErr, "PERFTEST_BUDGET_USD")
	assert.NoError(t, g.check(scenario(1), fitsAny, Target{Endpoint: &Endpoint{URL: "http://localhost:1"}}))
	assert.ErrorContains(t, g.check(scenario(1), fitsAny, Target{Endpoint: &Endpoint{URL: "http://model.test"}}), "PERFTEST_BUDGET_USD")
}
