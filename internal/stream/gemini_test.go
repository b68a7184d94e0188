package stream

import (
	"encoding/json"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func chunk(part, finish string, tokens int) string {
	return fmt.Sprintf(`data: {"candidates":[{"content":{"parts":[%s]},"finishReason":%q}],"usageMetadata":`+
		`{"promptTokenCount":10,"cachedContentTokenCount":4,"toolUsePromptTokenCount":3,"thoughtsTokenCount":100,"candidatesTokenCount":%d}}`+"\r\n\r\n", part, finish, tokens)
}

func TestGeminiRequests(t *testing.T) {
	req := request(t, agent+`,"max_tokens":9,"stop":["x"]`)
	req.User, req.ParallelToolCalls = "", nil
	extra := map[string]json.RawMessage{"generationConfig": []byte(`{"topK":3,"temperature":0}`), "cachedContent": []byte(`"c"`)}
	got, err := Encode(Gemini, req, Options{Model: "m", Stream: true, Extra: extra})
	require.NoError(t, err)
	assert.JSONEq(t, `{"cachedContent":"c","generationConfig":{"maxOutputTokens":9,"temperature":0,"topP":0.9,"topK":3,"stopSequences":["x"],
			"thinkingConfig":{"thinkingLevel":"LOW"},"responseMimeType":"application/json","responseJsonSchema":{"type":"object"}},
		"toolConfig":{"functionCallingConfig":{"mode":"ANY","allowedFunctionNames":["f"]}},
		"tools":[{"functionDeclarations":[{"name":"f","description":"d","parametersJsonSchema":{"type":"object"}}]}],
		"systemInstruction":{"parts":[{"text":"be brief"}]},"contents":[
			{"role":"user","parts":[{"text":"look"},{"inlineData":{"mimeType":"image/png","data":"AA"}}]},
			{"role":"model","parts":[{"functionCall":{"name":"f","args":{"x":1}},"thoughtSignature":"skip_thought_signature_validator"},
				{"functionCall":{"name":"f","args":{}},"thoughtSignature":"skip_thought_signature_validator"}]},
			{"role":"user","parts":[{"functionResponse":{"name":"f","response":{"output":"one"}}},{"functionResponse":{"name":"f","response":{"output":""}}}]},
			{"role":"model","parts":[{"text":"ok"}]},{"role":"user","parts":[{"text":"more"}]}]}`, string(got))
	assert.Len(t, extra, 2, "the options were changed")

	for fields, want := range map[string]string{
		hello + `,"user":"u"`: "cannot express user",
		hello + `,"tools":[{"type":"function","function":{"name":"f","strict":true}}]`: "Strict",
		`"messages":[{"role":"user","content":"a"},{"role":"system","content":"b"}]`:   "after the start",
		`"messages":[{"role":"tool","tool_call_id":"7"}]`:                              `no earlier call has the ID "7"`,
	} {
		_, err := Encode(Gemini, request(t, fields), Options{})
		assert.ErrorContains(t, err, want)
	}
	for name, value := range map[string]string{"contents": "[]", "generationConfig": "null", "generation_config": `{"max_output_tokens":9}`} {
		_, err := Encode(Gemini, request(t, hello), Options{Extra: map[string]json.RawMessage{name: []byte(value)}})
		assert.ErrorContains(t, err, "Endpoint.Body", name)
	}
}

func TestGeminiReplies(t *testing.T) {
	const a = `{"text":"a"}`
	r := parse(Gemini, nil, chunk(`{"text":"r","thought":true}`, "", 0), chunk(a, "", 1), chunk(`{"functionCall":{"name":"f","args":{"x":1}}}`, "STOP", 9))
	assert.Equal(t, Reply{
		Tokens: at(1, 2, 3), Streamed: true, Answered: true, FirstAnswer: 2, Done: 3,
		Usage: Usage{13, 4, 109, 100, 0}, Hidden: 99, Answer: "a", Reasoning: "r", ToolText: `{"x":1}`,
	}, unsized(r))

	r = parse(Gemini, io.ErrUnexpectedEOF, chunk(a, "", 1), chunk(a, "", 2), chunk(a, "", 30))
	assert.Equal(t, []any{Truncated, 130}, []any{kindOf(r), r.Usage.Output}, "a reply that breaks off has its latest count")

	for body, want := range map[string]Error{
		chunk(a, "", 1) + chunk(a, "", 1e9): {Malformed, "1e+09 tokens"},
		chunk(a, "RECITATION", 1):           {InStream, "RECITATION"},
		chunk("", "MAX_TOKENS", 0):          {Empty, "raise the length limit"},
		chunk(a, "", 1) + done:              {Truncated, "neither"},
		chunk(a, "", 1) + "{\n \"error\": {\"code\": 503, \"message\": \"busy\"}\n}\n": {InStream, "busy"},
		data(`{"promptFeedback":{"blockReason":"SAFETY"}}`):                            {InStream, "blocked the prompt: SAFETY"},
		`[{"candidates":[]}]`: {Malformed, "alt=sse"},
	} {
		if r := parse(Gemini, nil, body); assert.NotNil(t, r.Err, body) {
			assert.Equal(t, want.Kind, r.Err.Kind, body)
			assert.Contains(t, r.Err.Message, want.Message)
		}
	}
}
