package perftest

import (
	"context"

	openai "github.com/sashabaranov/go-openai"

	"github.com/streamslo/streamslo/internal/client"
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

func generateFunc(b Backend) client.GenerateFunc {
	if b == nil {
		return nil
	}
	return func(ctx context.Context, chat openai.ChatCompletionRequest, emit func(string, bool)) (client.BackendReply, error) {
		reply, err := b.Generate(ctx, Call{Chat: chat, Emit: func(t Token) { emit(t.Text, t.Reasoning) }})
		return client.BackendReply(reply), err
	}
}
