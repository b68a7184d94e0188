package spec

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	openai "github.com/sashabaranov/go-openai"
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

// A Call is one request to a [Backend] or a [Route].
type Call struct {
	// Chat has the model's name, and the length limit in both MaxTokens and MaxCompletionTokens.
	Chat openai.ChatCompletionRequest
	// Emit notes that output has just arrived. Call it at once, and not after Generate has returned.
	Emit func(Token)
	// Conversation is the same in every turn of one conversation, and differs within a run. It is negative in the warm-up.
	// Turn counts from 0, and Part names the kind of traffic.
	Conversation, Turn int
	Part               string
	// Header holds the request's own headers. What [Route.Encode] adds to it is sent too.
	Header http.Header
}

// Prompt returns the text of the last user message.
func (c Call) Prompt() string {
	for _, m := range slices.Backward(c.Chat.Messages) {
		if m.Role == openai.ChatMessageRoleUser {
			texts := []string{m.Content}
			for _, part := range m.MultiContent {
				texts = append(texts, part.Text)
			}
			return strings.Join(slices.DeleteFunc(texts, func(s string) bool { return s == "" }), "\n")
		}
	}
	return ""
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

// A StatusError is what a [Backend] returns when its server refuses a request with an HTTP status. The request then
// fails as it would over HTTP: 429 is rate-limited, and a status under 500, or 503 or 529, costs no tokens.
// go-openai's errors need no wrapping.
type StatusError struct {
	Status int
	// RetryAfter is how long the server asked the client to wait, if it did.
	RetryAfter time.Duration
	Message    string
}

// Error gives the status and the message.
func (e *StatusError) Error() string { return fmt.Sprintf("status %d: %s", e.Status, e.Message) }
