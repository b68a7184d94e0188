package recipes

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/examples/sdks/internal/llm"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

// An sdk makes one call to llm.example.com, with its default retries.
type sdk func(ctx context.Context, prompt string) error

func (ask sdk) Generate(ctx context.Context, call perftest.Call) (perftest.Reply, error) {
	return perftest.Reply{Text: "answered"}, ask(ctx, call.Prompt())
}

var sdks = map[string]sdk{
	"openai-go": func(ctx context.Context, prompt string) error {
		return llm.New("https://llm.example.com/v1", "made-up-key")(ctx, []llm.Message{openai.UserMessage(prompt)}, func(string) error { return nil })
	},
	"anthropic-sdk-go": func(ctx context.Context, prompt string) error {
		client := anthropic.NewClient(anthropicoption.WithoutEnvironmentDefaults(),
			anthropicoption.WithBaseURL("https://llm.example.com"), anthropicoption.WithAPIKey("made-up-key"))
		_, err := client.Messages.New(ctx, anthropic.MessageNewParams{
			Model: "chat", MaxTokens: 10, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))},
		})
		return err
	},
}

// slowest runs the same simulation five times, and returns the distinct values of its longest E2E.
// The model refuses its first call with the status, and otherwise answers in 200ms.
func slowest(t *testing.T, ask sdk, status int) (distinct []time.Duration) {
	for range 5 {
		r := perftest.Run(t, perftest.Simulated(func(t testing.TB) perftest.Endpoint {
			perftest.Intercept(t, "llm.example.com", perftest.Serve(t, mockserver.New(mockserver.Config{
				TTFT: 200 * ms, ReplyTokens: 1, RetryAfter: 500 * ms,
				Faults: []mockserver.Fault{{Kind: mockserver.Status, Status: status, Requests: []int{0}}},
			})))
			return perftest.Endpoint{Backend: ask}
		}), fourUsers)
		e2e, err := assertions.E2E().Max().Of(r)
		require.NoError(t, err)
		distinct = append(distinct, e2e)
	}
	slices.Sort(distinct)
	return slices.Compact(distinct)
}

// The trouble: after a 500, an SDK waits 500ms less a random part of up to a quarter, from a source that has no seed.
// A limit that allows for the whole 500ms still holds on every run.
func TestRetryJitterChangesEveryRun(t *testing.T) {
	for name, ask := range sdks {
		got := slowest(t, ask, 500)
		assert.Greater(t, len(got), 1, name)
		assert.GreaterOrEqual(t, slices.Min(got), 575*ms, name)
		assert.LessOrEqual(t, slices.Max(got), 700*ms+time.Nanosecond, name)
	}
}

// The recipe: refuse with 429, 503 or 529. The mock then sends Config.RetryAfter, which the SDKs obey exactly.
func TestRetryAfterRepeats(t *testing.T) {
	for name, ask := range sdks {
		for _, status := range []int{429, 503, 529} {
			// The mock takes a nanosecond to number the requests.
			assert.Equal(t, []time.Duration{700*ms + time.Nanosecond}, slowest(t, ask, status), name)
		}
	}
}
