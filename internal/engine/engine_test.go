package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	openai "github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/load"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const ms = time.Millisecond

// model answers with two tokens, after 100ms and 110ms.
func model(ctx context.Context, _ *client.Request, emit func(string, bool)) (client.BackendReply, error) {
	for _, wait := range []time.Duration{100 * ms, 10 * ms} {
		select {
		case <-time.After(wait):
			emit("w", false)
		case <-ctx.Done():
			return client.BackendReply{}, ctx.Err()
		}
	}
	return client.BackendReply{InputTokens: 3, OutputTokens: 2}, nil
}

func planOf(users, requests int, ledgers ...*budget.Ledger) Plan {
	return Plan{
		Scenario: Scenario{Load: load.Steady(load.Closed, float64(users), 0), Requests: requests, Workload: func(d Draw) (Request, error) {
			message := openai.ChatCompletionMessage{Role: "user", Content: fmt.Sprint("prompt ", d.Index)}
			return Request{Chat: openai.ChatCompletionRequest{Messages: append(d.History, message), MaxTokens: 2}}, nil
		}},
		Clock: Clock{Virtual: true}, Account: budget.Open(metrics.Price{}, 0, ledgers...), Redact: strings.ToUpper,
	}
}

// A collector keeps what it observes, and stops the run once it has stopAt requests.
type collector struct {
	mu     sync.Mutex
	seen   []Finished
	stopAt int
}

func (c *collector) Observe(f *Finished) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := *f
	kept.Request, kept.Chat, kept.Reply = new(*f.Request), nil, &stream.Reply{Tokens: slices.Clone(f.Reply.Tokens)}
	c.seen = append(c.seen, kept)
	return len(c.seen) == c.stopAt
}

func execute(t *testing.T, plan Plan, generate client.GenerateFunc, stopAt int) (seen []Finished, summary Summary) {
	synctest.Test(t, func(t *testing.T) {
		c := &collector{stopAt: stopAt}
		summary = New(plan, client.Backend{Generate: generate}).Execute(t.Context(), c)
		seen = c.seen
	})
	return seen, summary
}

func TestObserversGetEachRequest(t *testing.T) {
	plan := planOf(1, 2)
	plan.Scenario.Warmup = 1
	seen, summary := execute(t, plan, model, 0)
	require.NoError(t, summary.Err)
	require.Len(t, seen, 3)
	assert.True(t, seen[0].Warmup)
	assert.Equal(t, Finished{Order: 3, Reply: &stream.Reply{Tokens: []time.Duration{210 * ms, 220 * ms}}, Request: &metrics.Request{
		ID: 1, Due: 110 * ms, Sent: 110 * ms, First: 210 * ms, FirstAnswer: 210 * ms, Done: 220 * ms, Answered: true,
		Events: 2, Silence: 10 * ms, SilenceAt: 210 * ms, SilenceAfter: 1, InputTokens: 3, OutputTokens: 2, AskedInput: 2, AskedOutput: 2,
		TextBytes: 2, FirstBytes: 1, FirstEvents: 1,
	}}, seen[2])
	assert.Equal(t, 110*ms, summary.Started.Sub(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)), "the clock starts after the warm-up")
}

func TestAnObserversStopLetsRequestsInFlightEnd(t *testing.T) {
	seen, summary := execute(t, planOf(3, 30), model, 1)
	assert.NoError(t, summary.Err)
	require.Len(t, seen, 3)
	for _, f := range seen {
		assert.Nil(t, f.Request.Failure)
	}
}

type observerFunc func(*Finished) bool

func (f observerFunc) Observe(finished *Finished) bool { return f(finished) }

func TestASlowObserverHoldsUpOnlyItsOwnUser(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(collector)
		New(planOf(2, 6), client.Backend{Generate: model}).Execute(t.Context(), observerFunc(func(f *Finished) bool {
			if f.Request.ID == 0 {
				time.Sleep(time.Minute)
			}
			return false
		}), c)
		assert.Equal(t, []any{5, 330 * ms}, []any{c.seen[2].Request.ID, c.seen[2].Request.Done})
	})
}

func TestWhyARunIsCutShort(t *testing.T) {
	seen, summary := execute(t, planOf(1, 5, &budget.Ledger{Limit: budget.Amount{Requests: 2}}), model, 0)
	assert.Equal(t, []any{2, metrics.IncompleteBudget}, []any{len(seen), ReasonOf(summary.Err)})

	plan, cause := planOf(1, 5), errors.New("no more")
	plan.Scenario.Workload = func(Draw) (Request, error) { return Request{}, cause }
	seen, summary = execute(t, plan, model, 0)
	assert.Equal(t, []any{0, metrics.IncompleteBadInput}, []any{len(seen), ReasonOf(summary.Err)})
	assert.ErrorIs(t, summary.Err, cause)

	plan = planOf(1, 5)
	plan.BeforeStart = func(context.Context) (time.Time, error) {
		return time.Time{}, WithReason(metrics.IncompleteShards, cause)
	}
	seen, summary = execute(t, plan, model, 0)
	assert.Equal(t, []any{0, metrics.IncompleteShards}, []any{len(seen), ReasonOf(summary.Err)})
}

func TestFailuresAreRedactedAndTimeoutsEndAtTheDeadline(t *testing.T) {
	seen, _ := execute(t, planOf(1, 1), func(context.Context, *client.Request, func(string, bool)) (client.BackendReply, error) {
		return client.BackendReply{}, errors.New("raw")
	}, 0)
	assert.Equal(t, "RAW", seen[0].Request.Failure.Message)

	plan := planOf(1, 1)
	plan.Scenario.Timeout = 105 * ms
	seen, _ = execute(t, plan, model, 0)
	assert.Equal(t, []any{metrics.FailureTimeout, 105 * ms, 1}, []any{seen[0].Request.Failure.Kind, seen[0].Request.Done, seen[0].Request.Events})
}

func TestATagStartsEveryTurnOnce(t *testing.T) {
	plan := planOf(1, 2)
	lone := plan.Scenario.Workload
	plan.Prompts = Prompts{Tag: "tag", FirstIndex: 7}
	plan.Scenario.Workload = func(d Draw) (Request, error) {
		r, err := lone(d)
		r.Turns = 2
		return r, err
	}
	var prompts []string
	execute(t, plan, func(ctx context.Context, chat *client.Request, emit func(string, bool)) (client.BackendReply, error) {
		prompts = append(prompts, PromptText(&chat.Chat))
		return model(ctx, chat, emit)
	}, 0)
	assert.Equal(t, []string{"tag prompt 7", "tag prompt 7\nww\nprompt 7"}, prompts)
}
