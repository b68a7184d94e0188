package perftest

import (
	"context"
	"strings"
	"sync"
	"time"

	openai "github.com/sashabaranov/go-openai"

	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A Backend is a model that is reached through its own SDK, or a function in this process.
// Set it as [Endpoint.Backend].
//
// Generate makes one reply, calling call.Emit as tokens arrive. It is called from many goroutines,
// and must return when ctx ends. An error fails the request. A backend that cannot stream never
// calls Emit and returns the whole [Reply]: it has E2E and throughput, but no token times.
type Backend interface {
	Generate(ctx context.Context, call Call) (Reply, error)
}

// A Call is one request to a [Backend].
type Call struct {
	// Chat has the endpoint's Model, and the length limit in both MaxTokens and MaxCompletionTokens.
	Chat openai.ChatCompletionRequest
	// Emit notes that output has just arrived. Call it at once, and not after Generate has returned.
	Emit func(Token)
}

// A Token is one piece of streamed output. One with no Text is ignored.
type Token struct {
	Text string
	// Reasoning marks output that comes before the answer.
	Reasoning bool
}

// A Reply is what a [Backend] knows when it has finished. Counts that are 0 are estimated.
type Reply struct {
	// Text is the answer of a backend that did not stream.
	Text string
	// InputTokens includes CachedTokens. OutputTokens includes HiddenTokens: reasoning that was not emitted.
	InputTokens, CachedTokens  int
	OutputTokens, HiddenTokens int
}

// generate is the counterpart of client.Send for a Backend.
func generate(outer context.Context, b Backend, chat openai.ChatCompletionRequest, call client.Call) *client.Outcome {
	ctx, cancel := context.WithCancel(outer)
	defer cancel()
	var o client.Outcome
	var mu sync.Mutex
	var over bool
	var answer, reasoning strings.Builder

	reply, err := b.Generate(ctx, Call{Chat: chat, Emit: func(token Token) {
		mu.Lock()
		defer mu.Unlock()
		if over || token.Text == "" {
			return
		}
		at := time.Since(call.Epoch)
		o.Tokens = append(o.Tokens, at)
		if !token.Reasoning && !o.Answered {
			o.Answered, o.FirstAnswer = true, at
		}
		if call.KeepText && token.Reasoning {
			reasoning.WriteString(token.Text)
		} else if call.KeepText {
			answer.WriteString(token.Text)
		}
		if o.Left = len(o.Tokens) == call.LeaveAfter; o.Left || len(o.Tokens) > stream.MaxTokenEvents {
			over = true
			cancel()
		}
	}})

	mu.Lock()
	defer mu.Unlock()
	over = true
	o.Done, o.Streamed = time.Since(call.Epoch), len(o.Tokens) > 0
	o.Answer, o.Reasoning = answer.String(), reasoning.String()
	if !o.Streamed {
		o.Answer = reply.Text
	}
	fail := func(kind metrics.FailureKind, message string) {
		o.Failure = &metrics.Failure{Kind: kind, Message: message}
	}
	if min(reply.InputTokens-reply.CachedTokens, reply.CachedTokens, reply.OutputTokens-reply.HiddenTokens, reply.HiddenTokens) < 0 {
		fail(metrics.FailureMalformed, "the Reply's counts are negative, or cached or hidden tokens are not included in their totals")
		return &o
	}
	o.Usage, o.Hidden = stream.Usage{Input: reply.InputTokens, Cached: reply.CachedTokens, Output: reply.OutputTokens}, reply.HiddenTokens
	switch {
	case o.Left:
		o.Done = o.Tokens[len(o.Tokens)-1]
	case len(o.Tokens) > stream.MaxTokenEvents:
		fail(metrics.FailureMalformed, "the reply is over the limit of 1,048,576 token events")
	case outer.Err() != nil:
		o.Cut = true
		fail(metrics.FailureTimeout, "")
	case err != nil:
		fail(metrics.FailureInStream, err.Error())
	case !o.Streamed && reply.Text == "" && reply.OutputTokens == 0:
		fail(metrics.FailureEmpty, "the backend emitted nothing, and returned no text and no count")
	}
	return &o
}
