package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// MaxLimit is the largest length limit that a request may have.
const MaxLimit = 1_000_000

// A Request is what the mock needs to know of a body, in any API.
type Request struct {
	Model     string
	Prompt    []string // its texts in order, the system prompt first
	Limit     int      // 0 if there is none
	Stream    bool
	Usage     bool // the reply is to carry token counts
	IgnoreEOS bool
	Plain     bool // the API has no place for reasoning or tool calls
	Tools     []string
	Batch     *Batch // set if it asks for embeddings

	system, turns   any                        // the prompt as the body has it
	objectArguments bool                       // the API carries a call's arguments as JSON, and not as a string
	schemas         map[string]json.RawMessage // of the tools' arguments
	format          json.RawMessage            // the schema of structured output, or nil for plain text
	toolChoice      any
	afterTool       bool // the prompt ends with a tool's result
}

// common holds the fields that the APIs share.
type common struct {
	Model     string `json:"model"`
	Stream    bool   `json:"stream"`
	IgnoreEOS bool   `json:"ignore_eos"`
	Tools     []struct {
		Name     string `json:"name"`
		Function struct {
			Name       string          `json:"name"`
			Parameters json.RawMessage `json:"parameters"`
		} `json:"function"`
		Parameters  json.RawMessage `json:"parameters"`
		InputSchema json.RawMessage `json:"input_schema"`
	} `json:"tools"`
	ToolChoice any `json:"tool_choice"`
}

// request gathers a body's prompt.
func (c *common) request(system, turns any) Request {
	r := Request{Model: c.Model, Stream: c.Stream, Usage: true, IgnoreEOS: c.IgnoreEOS, toolChoice: c.ToolChoice, system: system, turns: turns}
	for _, t := range c.Tools {
		r.addTool(cmp.Or(t.Function.Name, t.Name), firstJSON(t.Function.Parameters, t.Parameters, t.InputSchema))
	}
	r.gather(system)
	r.gather(turns)
	return r
}

// addTool skips a tool with no name, which is one that the provider runs itself.
func (r *Request) addTool(name string, schema json.RawMessage) {
	if name == "" {
		return
	}
	if r.schemas == nil {
		r.schemas = map[string]json.RawMessage{}
	}
	r.Tools, r.schemas[name] = append(r.Tools, name), schema
}

// gather collects the text in a string, a message, a content block or a list of those.
// The APIs nest them differently, but agree closely enough on the names.
func (r *Request) gather(v any) {
	switch v := v.(type) {
	case string:
		r.Prompt = append(r.Prompt, v)
	case float64: // a prompt of token ids
		r.Prompt = append(r.Prompt, fmt.Sprint(v))
	case []any:
		for _, item := range v {
			r.gather(item)
		}
	case map[string]any:
		if v["role"] != nil {
			r.afterTool = false
		}
		for _, key := range [...]string{"reasoning_content", "thinking", "summary", "text", "content", "tool_calls", "function", "arguments", "output"} {
			r.gather(v[key])
		}
		if input, ok := v["input"].(map[string]any); ok {
			r.Prompt = append(r.Prompt, string(encode(input)))
		}
		if v["role"] == "tool" || v["type"] == "tool_result" || v["type"] == "function_call_output" {
			r.afterTool = true
		}
	}
}

// setLimit takes the length limit from a field, if the body has it.
func (r *Request) setLimit(field string, limit *int) error {
	if limit == nil {
		return nil
	}
	if *limit < 1 || *limit > MaxLimit {
		return fmt.Errorf("%s is %d: use a number from 1 to %d", field, *limit, MaxLimit)
	}
	r.Limit = *limit
	return nil
}

// Tool returns the name of the tool to call, or "" for a reply in text.
// inclined says what the model does when the choice is its own.
func (r *Request) Tool(inclined bool) string {
	if len(r.Tools) == 0 {
		return ""
	}
	mode, _ := r.toolChoice.(string)
	if choice, ok := r.toolChoice.(map[string]any); ok {
		mode, _ = choice["type"].(string)
		if function, ok := choice["function"].(map[string]any); ok {
			choice = function
		}
		if name, _ := choice["name"].(string); name != "" {
			return name
		}
	}
	if mode == "required" || mode == "any" || mode != "none" && inclined && !r.afterTool {
		return r.Tools[0]
	}
	return ""
}

func decode(body []byte, into any) error {
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		return errors.New("the body is not a JSON object")
	}
	err := json.Unmarshal(body, into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := mismatch.Field[strings.LastIndexByte(mismatch.Field, '.')+1:]
		return fmt.Errorf("%s has the wrong type or range: got %.40s", field, mismatch.Value)
	}
	if err != nil {
		return fmt.Errorf("the body is not valid JSON: %w", err)
	}
	return nil
}
