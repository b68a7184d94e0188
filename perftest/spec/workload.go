package spec

import (
	"net/http"

	openai "github.com/sashabaranov/go-openai"
)

// A Workload makes the requests of a run. Package fixtures has ready ones.
//
// Next is called from many goroutines. It should be a pure function of its
// argument: that is what makes a run repeatable, and lets shards divide it.
// An error stops the run.
//
// If it also has a method Parts() []string, that must list all its parts. A run then warns of any that
// got no request, and refuses an SLO on any other.
type Workload interface {
	Next(Draw) (Request, error)
}

// A Draw says which request a [Workload] is to make.
type Draw struct {
	// Index numbers the run's conversations from 0. A lone request is a conversation of one turn.
	Index int
	// Warmup marks a warm-up request. Those have an Index of their own from 0,
	// and should not put a measured prompt into the server's cache.
	Warmup bool
	// Seed is the scenario's. Derive sizes and choices from it and Index.
	Seed uint64
	// Salt is the same throughout a run and differs between runs on one server.
	// Derive text from it too, so that a prefix cache cannot flatter a rerun.
	Salt uint64
	// Turn counts the conversation's requests from 0.
	Turn int
	// History holds the previous turn's messages and then the model's answer to them.
	// It is empty on turn 0. The Workload may append to it.
	History []openai.ChatCompletionMessage
}

// A Request is one call to the model.
type Request struct {
	// Chat is translated for the endpoint's API. The endpoint decides whether to stream, and Chat.Model
	// is sent only if the endpoint has no model. MaxTokens and MaxCompletionTokens both mean the length limit.
	Chat openai.ChatCompletionRequest
	// Part names the kind of traffic, for SLOs that are scoped to it.
	Part string
	// InputTokens is the prompt's intended size, or 0 if it has none.
	// The run warns when the server counts something far from it.
	InputTokens int
	// Turns is the number of requests in the conversation. It is read on turn 0, and 0 means 1.
	Turns int
	// Model and Header, if set, overrule the endpoint's for this request.
	Model  string
	Header http.Header
}
