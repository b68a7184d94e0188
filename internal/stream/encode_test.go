package stream

import (
	"encoding/json"
	"testing"

	openai "github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func request(t *testing.T, fields string) *openai.ChatCompletionRequest {
	var req openai.ChatCompletionRequest
	require.NoError(t, json.Unmarshal([]byte("{"+fields+"}"), &req))
	return &req
}

const (
	hello = `"messages":[{"role":"user","content":"hi"}]`

	agent = `"temperature":0.7,"top_p":0.9,"user":"u","reasoning_effort":"low","parallel_tool_calls":false,
	"tool_choice":{"type":"function","function":{"name":"f"}},
	"tools":[{"type":"function","function":{"name":"f","description":"d","parameters":{"type":"object"}}}],
	"response_format":{"type":"json_schema","json_schema":{"name":"s","strict":true,"schema":{"type":"object"}}},
	"messages":[{"role":"system","content":"be brief"},
		{"role":"user","content":[{"type":"text","text":"look"},{"type":"image_url","image_url":{"url":"data:image/png;base64,AA"}}]},
		{"role":"assistant","tool_calls":[{"id":"1","type":"function","function":{"name":"f","arguments":"{\"x\":1}"}},{"id":"2","type":"function","function":{"name":"f"}}]},
		{"role":"tool","tool_call_id":"1","content":"one"},{"role":"tool","tool_call_id":"2","content":""},
		{"role":"assistant","content":"ok"},{"role":"user","content":"more"}]`
)

func TestEncode(t *testing.T) {
	for _, c := range []struct {
		api          *API
		fields, want string
	}{
		{Chat, agent, agent + `,"max_tokens":9,"stream_options":{"include_usage":true}`},
		{Completions, `"seed":1,"stop":["x"],"logprobs":true,"top_logprobs":2,"messages":[{"role":"system","content":"a"},{"role":"user","content":"b"}]`,
			`"seed":1,"stop":["x"],"logprobs":2,"prompt":"a\n\nb","max_tokens":9,"stream_options":{"include_usage":true}`},
		{Responses, agent, `"max_output_tokens":9,"store":false,"temperature":0.7,"top_p":0.9,"user":"u","reasoning":{"effort":"low"},"parallel_tool_calls":false,
			"tool_choice":{"type":"function","name":"f"},
			"tools":[{"type":"function","name":"f","description":"d","parameters":{"type":"object"},"strict":false}],
			"text":{"format":{"type":"json_schema","name":"s","strict":true,"schema":{"type":"object"}}},
			"instructions":"be brief","input":[
				{"type":"message","role":"user","content":[{"type":"input_text","text":"look"},{"type":"input_image","image_url":"data:image/png;base64,AA","detail":"auto"}]},
				{"type":"function_call","call_id":"1","name":"f","arguments":"{\"x\":1}"},{"type":"function_call","call_id":"2","name":"f","arguments":"{}"},
				{"type":"function_call_output","call_id":"1","output":"one"},{"type":"function_call_output","call_id":"2","output":""},
				{"type":"message","role":"assistant","content":"ok"},{"type":"message","role":"user","content":"more"}]`},
		{Responses, hello + `,"store":true,"verbosity":"low","tool_choice":"none"`,
			`"max_output_tokens":9,"store":true,"text":{"verbosity":"low"},"tool_choice":"none","input":[{"type":"message","role":"user","content":"hi"}]`},
		{Messages, agent, `"max_tokens":9,"temperature":0.7,"top_p":0.9,"metadata":{"user_id":"u"},"thinking":{"type":"adaptive"},
			"output_config":{"effort":"low","format":{"type":"json_schema","schema":{"type":"object"}}},
			"tool_choice":{"type":"tool","name":"f","disable_parallel_tool_use":true},
			"tools":[{"name":"f","description":"d","input_schema":{"type":"object"}}],
			"system":"be brief","messages":[
				{"role":"user","content":[{"type":"text","text":"look"},{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AA"}}]},
				{"role":"assistant","content":[{"type":"tool_use","id":"1","name":"f","input":{"x":1}},{"type":"tool_use","id":"2","name":"f","input":{}}]},
				{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":"one"},{"type":"tool_result","tool_use_id":"2","content":""}]},
				{"role":"assistant","content":"ok"},{"role":"user","content":"more"}]`},
		{Messages, hello + `,"stop":["x"],"tool_choice":"required","reasoning_effort":"none","service_tier":"default"`,
			hello + `,"max_tokens":9,"stop_sequences":["x"],"tool_choice":{"type":"any"},"thinking":{"type":"disabled"},"service_tier":"standard_only"`},
	} {
		t.Run(c.api.Name, func(t *testing.T) {
			fields := c.fields + `,"model":"theirs","max_completion_tokens":9,"n":1`
			req, o := request(t, fields), Options{Model: "m", Stream: true}
			got, err := Encode(c.api, req, o)
			require.NoError(t, err)
			assert.JSONEq(t, `{"model":"m","stream":true,`+c.want+`}`, string(got))
			assert.Equal(t, request(t, fields), req, "the request was changed")
			for range 10 {
				again, _ := Encode(c.api, req, o)
				require.Equal(t, got, again)
			}
		})
	}
}

func TestEncodeOptions(t *testing.T) {
	req := request(t, hello+`,"model":"theirs","stream":true,"stream_options":{"include_usage":true},"max_completion_tokens":9,"seed":1,"top_p":0.5`)
	extra := map[string]json.RawMessage{"seed": []byte(" null"), "top_p": []byte("1"), "temperature": []byte("0")}
	got, err := Encode(Chat, req, Options{LimitField: "max_completion_tokens", Extra: extra})
	require.NoError(t, err)
	assert.JSONEq(t, `{`+hello+`,"stream":false,"max_completion_tokens":9,"top_p":1,"temperature":0}`, string(got))

	req.MaxCompletionTokens = 0
	got, err = Encode(Messages, req, Options{Extra: extra})
	require.NoError(t, err, "the seed, which this API lacks, was removed")
	assert.JSONEq(t, `{`+hello+`,"stream":false,"max_tokens":4096,"top_p":1,"temperature":0}`, string(got))
}

func TestLimit(t *testing.T) {
	for fields, want := range map[string]int{``: 0, `"max_tokens":3`: 3, `"max_completion_tokens":4`: 4} {
		assert.Equal(t, want, Limit(request(t, fields)), fields)
	}
}

func TestEncodeRefuses(t *testing.T) {
	for _, c := range []struct {
		api    *API
		fields string
		o      Options
		want   string
	}{
		{Chat, ``, Options{}, "no messages"},
		{Chat, `"messages":[{"content":"a"}]`, Options{}, "message 0 has no role"},
		{Chat, hello + `,"n":2`, Options{}, "send more requests"},
		{Chat, hello, Options{Extra: map[string]json.RawMessage{"n": []byte("2")}}, "send more requests"},
		{Chat, hello, Options{Extra: map[string]json.RawMessage{"x": []byte("word")}}, `"x" is not valid JSON`},
		{Chat, hello, Options{LimitField: "limit"}, "use max_tokens or"},
		{Chat, hello + `,"max_tokens":-1`, Options{}, "negative"},
		{Completions, agent, Options{}, "message 1: this API cannot express an image"},
		{Completions, hello + `,"tools":[{"type":"function"}]`, Options{}, "cannot express tools"},
		{Responses, hello + `,"seed":0,"stop":["x"]`, Options{}, "responses request: this API cannot express seed, stop: leave that out"},
		{Responses, hello + `,"tools":[{"type":"function"}]`, Options{}, "tool 0 has no Function"},
		{Responses, hello + `,"tool_choice":{"type":"x"}`, Options{}, "tool_choice"},
		{Responses, `"messages":[{"role":"user","name":"n"}]`, Options{}, "a Name"},
		{Responses, `"messages":[{"role":"tool"}]`, Options{}, "ToolCallID"},
		{Responses, `"messages":[{"role":"user","content":[{"type":"input_audio"}]}]`, Options{}, "input_audio"},
		{Messages, hello + `,"presence_penalty":1`, Options{}, "presence_penalty"},
		{Messages, hello + `,"response_format":{"type":"json_object"}`, Options{}, "no schema"},
		{Messages, hello + `,"reasoning_effort":"minimal"`, Options{}, `use "low"`},
		{Messages, `"messages":[{"role":"system","content":"a"}]`, Options{}, "no user message"},
		{Messages, `"messages":[{"role":"assistant","reasoning_content":"r"}]`, Options{}, "ReasoningContent"},
		{Messages, `"messages":[{"role":"assistant","tool_calls":[{"function":{"arguments":"{"}}]}]`, Options{}, "not a JSON object"},
	} {
		_, err := Encode(c.api, request(t, c.fields), c.o)
		assert.ErrorContains(t, err, c.want)
	}
}
