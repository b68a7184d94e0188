// Package stream encodes requests and reads replies for four LLM APIs.
// It does no I/O and has no clock: the caller supplies bytes and their arrival times.
package stream

import "strconv"

// An API is a wire protocol.
type API uint8

// The APIs.
const (
	Chat        API = iota // OpenAI chat completions
	Completions            // OpenAI legacy completions
	Responses              // OpenAI Responses
	Messages               // Anthropic Messages
)

// A dialect is all that differs between APIs.
type dialect struct {
	name, path string
	encode     func(*draft) error
	// event and plain read one streamed event and one whole body. They depend on nothing but
	// their arguments, which is what lets a template stand in for them.
	event func(name string, data []byte) event
	plain func(data []byte) event
}

var dialects = [...]dialect{
	Chat:        {"chat", "/chat/completions", encodeChat, chatEvent, chatPlain},
	Completions: {"completions", "/completions", encodeCompletions, completionsEvent, completionsPlain},
	Responses:   {"responses", "/responses", encodeResponses, responsesEvent, responsesPlain},
	Messages:    {"messages", "/messages", encodeMessages, messagesEvent, messagesPlain},
}

func (a API) valid() bool { return int(a) < len(dialects) }

// String returns "chat", "completions", "responses" or "messages".
func (a API) String() string {
	if !a.valid() {
		return "API(" + strconv.Itoa(int(a)) + ")"
	}
	return dialects[a].name
}

// Path returns the API's path below a base such as /v1.
func (a API) Path() string {
	if !a.valid() {
		return ""
	}
	return dialects[a].path
}
