package mockserver

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamslo/streamslo/mockserver/internal/wire"
)

// A Request is what [Config.Script] sees of a request. It is the same whichever API the request came by.
type Request struct {
	// Model is the model that the body or the path names, or "" if neither does.
	Model string
	// Messages is the conversation so far, with the system prompt first.
	Messages []Message
	// Tools holds the names of the tools that the request offers.
	Tools []string
}

// A Message is one message of a [Request].
type Message struct {
	// Role is "system", "user", "assistant" or "tool". Each tool result is a message of its own, with the role "tool".
	// Text leaves out reasoning and tool calls, so it is empty for an assistant's turn that only called tools.
	Role, Text string
}

// A Reply is a scripted answer: text, tool calls, or text followed by tool calls. Each word is one token.
// If the request's length limit is too low for the reply, the reply is cut there.
// The zero Reply leaves the answer to the mock.
type Reply struct {
	Text      string
	ToolCalls []ToolCall
}

// A ToolCall is one call in a [Reply].
type ToolCall struct {
	// Arguments is a JSON object. If it is empty, the mock makes up arguments that fit the tool's schema.
	// OpenAI's APIs carry it as a string, so there it may also be broken on purpose.
	Name, Arguments string
}

// A CannedReply is a scripted answer that a config file can hold. See [Config.Replies].
type CannedReply struct {
	// Prompt limits the reply to requests whose last user message contains this text.
	Prompt string
	// AfterTool says whether the reply is for requests that end with a tool's result, or for those that do not.
	// It keeps an agent from getting the same tool call for ever.
	AfterTool bool

	// Text and ToolCalls are as in a [Reply].
	Text      string
	ToolCalls []ToolCall
}

func (c CannedReply) problems(prefix string) error {
	var errs []error
	if c.Text == "" && len(c.ToolCalls) == 0 {
		errs = append(errs, fmt.Errorf("%sText is empty: set Text, ToolCalls or both", prefix))
	}
	for i, call := range c.ToolCalls {
		if call.Name == "" {
			errs = append(errs, fmt.Errorf("%sToolCalls[%d].Name is empty: name the tool", prefix, i))
		}
		if call.Arguments != "" && !wire.IsObject(call.Arguments) {
			errs = append(errs, fmt.Errorf(`%sToolCalls[%d].Arguments is not a JSON object: write one such as {"city": "Oslo"}`, prefix, i))
		}
	}
	return errors.Join(errs...)
}

func (c CannedReply) matches(messages []Message) bool {
	if afterTool := len(messages) > 0 && messages[len(messages)-1].Role == "tool"; afterTool != c.AfterTool {
		return false
	}
	for _, m := range slices.Backward(messages) {
		if m.Role == "user" {
			return strings.Contains(m.Text, c.Prompt)
		}
	}
	return c.Prompt == ""
}

// scriptedReply returns the answer that Script or Replies has for a request, if either has one.
func (c *Config) scriptedReply(req *wire.Request) (Reply, bool) {
	if c.Script == nil && len(c.Replies) == 0 {
		return Reply{}, false
	}
	r := Request{Model: req.Model, Tools: slices.Clone(req.Tools)}
	for _, m := range req.Messages() {
		r.Messages = append(r.Messages, Message(m))
	}
	if c.Script != nil {
		if reply := c.Script(r); reply.Text != "" || len(reply.ToolCalls) > 0 {
			return reply, true
		}
	}
	for _, canned := range c.Replies {
		if canned.matches(r.Messages) {
			return Reply{canned.Text, canned.ToolCalls}, true
		}
	}
	return Reply{}, false
}

func (r Reply) calls() []wire.Call {
	calls := make([]wire.Call, len(r.ToolCalls))
	for i, call := range r.ToolCalls {
		calls[i] = wire.Call(call)
	}
	return calls
}
