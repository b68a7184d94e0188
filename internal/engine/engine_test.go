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
	"github.com/streamslo/streamslo/perftest/spec"
)

const ms = time.Millisecond

// model answers with two tokens, after 100ms and 110ms.
func model(ctx context.Context, call spec.Call) (spec.Reply, error) {
	for _, wait := range []time.Duration{100 * ms, 10 * ms} {
		select {
		case <-time.After(wait):
			call.Emit(spec.Token{Text: "w"})
		case <-ctx.Done():
			return spec.Reply{}, ctx.Err()
		}
	}
	return spec.Reply{InputTokens: 3, OutputTokens: 2}, nil
}

func planOf(users, requests int, ledgers ...*budget.Ledger) Plan {
	return Plan{
		Scenario: Scenario{Load: load.As[spec.Load](load.Steady(load.Closed, float64(users), 0)), Requests: requests, Workload: workloadFunc(func(d spec.Draw) (spec.Request, error) {
			message := openai.ChatCompletionMessage{Role: "user", Content: fmt.Sprint("prompt ", d.Index)}
			return spec.Request{Chat: openai.ChatCompletionRequest{Messages: append(d.History, message), MaxTokens: 2}}, nil
		})},
		Clock: Clock{Virtual: true}, Account: budget.Open(metrics.Price{}, 0, ledgers...), Redact: strings.ToUpper,
	}
}

// A collector keeps what it observes, and stops the run once it has stopAt requests.
type collector struct {
	mu     sync.Mutex
	seen   []Finished
	stopAt int
	// err is what it finishes with, and finishedWith the number of requests that the result had then.
	err          error
	finishedWith int
}

func (c *collector) Finish(_ context.Context, r *metrics.Result) error {
	c.finishedWith = len(r.Requests)
	return c.err
}

func (c *collector) Observe(f *Finished) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := *f
	kept.Request, kept.Chat, kept.Reply = new(*f.Request), nil, &stream.Reply{Tokens: slices.Clone(f.Reply.Tokens)}
	c.seen = append(c.seen, kept)
	return len(c.seen) == c.stopAt
}

func execute(t *testing.T, plan Plan, generate backendFunc, stopAt int) (seen []Finished, err error) {
	synctest.Test(t, func(t *testing.T) {
		c := &collector{stopAt: stopAt}
		err = New(plan, client.Backend{Backend: generate}).Execute(t.Context(), new(metrics.Result), c)
		seen = c.seen
	})
	return seen, err
}

func TestObserversGetEachRequest(t *testing.T) {
	plan := planOf(1, 2)
	plan.Scenario.Warmup = 1
	seen, err := execute(t, plan, model, 0)
	require.NoError(t, err)
	require.Len(t, seen, 3)
	assert.True(t, seen[0].Warmup)
	assert.Equal(t, Finished{Order: 3, Reply: &stream.Reply{Tokens: []time.Duration{210 * ms, 220 * ms}}, Request: &metrics.Request{
		ID: 1, Due: 110 * ms, Sent: 110 * ms, First: 210 * ms, FirstAnswer: 210 * ms, Done: 220 * ms, Answered: true,
		Events: 2, Silence: 10 * ms, SilenceAt: 210 * ms, SilenceAfter: 1, InputTokens: 3, OutputTokens: 2, AskedInput: 2, AskedOutput: 2,
		TextBytes: 2, FirstBytes: 1, FirstEvents: 1,
	}}, seen[2])
}

func TestEveryObserverFinishesOnTheFilledResultAndTheFirstErrorCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plan, began, r := planOf(1, 2), time.Now(), new(metrics.Result)
		plan.Scenario.Warmup = 1
		a, b := &collector{err: errors.New("first")}, &collector{err: errors.New("second")}
		assert.Equal(t, a.err, New(plan, client.Backend{Backend: backendFunc(model)}).Execute(t.Context(), r, a, b))
		assert.Equal(t, []int{2, 2}, []int{a.finishedWith, b.finishedWith})
		assert.Equal(t, 110*ms, r.Started.Sub(began), "the clock starts after the warm-up")
	})
}

func TestAnObserversStopLetsRequestsInFlightEnd(t *testing.T) {
	seen, err := execute(t, planOf(3, 30), model, 1)
	assert.NoError(t, err)
	require.Len(t, seen, 3)
	for _, f := range seen {
		assert.Nil(t, f.Request.Failure)
	}
}

type observerFunc func(*Finished) bool

func (f observerFunc) Observe(finished *Finished) bool { return f(finished) }

func (observerFunc) Finish(context.Context, *metrics.Result) error { return nil }

func TestASlowObserverHoldsUpOnlyItsOwnUser(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(collector)
		err := New(planOf(2, 6), client.Backend{Backend: backendFunc(model)}).Execute(t.Context(), new(metrics.Result), observerFunc(func(f *Finished) bool {
			if f.Request.ID == 0 {
				time.Sleep(time.Minute)
			}
			return false
		}), c)
		require.NoError(t, err)
		assert.Equal(t, []any{5, 330 * ms}, []any{c.seen[2].Request.ID, c.seen[2].Request.Done})
	})
}

func TestWhyARunIsCutShort(t *testing.T) {
	seen, err := execute(t, planOf(1, 5, &budget.Ledger{Limit: budget.Amount{Requests: 2}}), model, 0)
	assert.Equal(t, []any{2, metrics.IncompleteBudget}, []any{len(seen), ReasonOf(err)})

	plan, cause := planOf(1, 5), errors.New("no more")
	plan.Scenario.Workload = workloadFunc(func(spec.Draw) (spec.Request, error) { return spec.Request{}, cause })
	seen, err = execute(t, plan, model, 0)
	assert.Equal(t, []any{0, metrics.IncompleteBadInput}, []any{len(seen), ReasonOf(err)})
	assert.ErrorIs(t, err, cause)

	plan = planOf(1, 5)
	plan.StartAt = func(context.Context) (time.Time, error) {
		return time.Time{}, cause
	}
	seen, err = execute(t, plan, model, 0)
	assert.Equal(t, []any{0, metrics.IncompleteShards}, []any{len(seen), ReasonOf(err)})
}

func TestFailuresAreRedactedAndTimeoutsEndAtTheDeadline(t *testing.T) {
	seen, _ := execute(t, planOf(1, 1), func(context.Context, spec.Call) (spec.Reply, error) {
		return spec.Reply{}, errors.New("raw")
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
	plan.Scenario.Workload = workloadFunc(func(d spec.Draw) (spec.Request, error) {
		r, err := lone.Next(d)
		r.Turns = 2
		return r, err
	})
	var prompts []string
	_, err := execute(t, plan, func(ctx context.Context, call spec.Call) (spec.Reply, error) {
		prompts = append(prompts, PromptText(&call.Chat))
		return model(ctx, call)
	}, 0)
	require.NoError(t, err)
	assert.Equal(t, []string{"tag prompt 7", "tag prompt 7\nww\nprompt 7"}, prompts)
}

type backendFunc func(context.Context, spec.Call) (spec.Reply, error)

func (f backendFunc) Generate(ctx context.Context, call spec.Call) (spec.Reply, error) {
	return f(ctx, call)
}

type workloadFunc func(spec.Draw) (spec.Request, error)

func (f workloadFunc) Next(d spec.Draw) (spec.Request, error) { return f(d) }
