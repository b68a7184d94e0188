package mockserver

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTokenizeAgreesWithUsage(t *testing.T) {
	for _, c := range []struct {
		path, body string
		want       int
	}{
		{"/v1/completions", `{"prompt":" one two\n one "}`, 3},
		{"/v1/completions", `{"prompt":""}`, 0},
		{"/v1/completions", `{"prompt":"` + strings.Repeat("x", 65) + `"}`, 17},
		{chatPath, `{"model":"m","tools":[{"function":{"name":"f"}}],"messages":[{"role":"system","content":"be brief"},
			{"role":"user","content":[{"type":"text","text":"a b c"}]},
			{"role":"assistant","tool_calls":[{"function":{"arguments":"{\"a\": 1}"}}]},{"role":"tool","content":"done"}]}`, 8},
	} {
		var got struct {
			Count  int
			Tokens []int
			Usage  struct {
				PromptTokens int `json:"prompt_tokens"`
			}
		}
		s := New(Config{})
		for _, path := range []string{"/tokenize", c.path} {
			w := post(s, path, c.body)
			require.Equal(t, 200, w.Code, w.Body)
			require.NoError(t, json.Unmarshal(w.Body.Bytes(), &got))
		}
		assert.Equal(t, []int{c.want, c.want, c.want}, []int{got.Count, len(got.Tokens), got.Usage.PromptTokens}, c.body)
	}
}

func TestTokenizeLeavesNoTrace(t *testing.T) {
	c := Config{TTFT: 100 * ms, ColdStart: 50 * ms, Jitter: 0.5, CacheTokens: 64, RequestsPerMinute: 1, Faults: []Fault{{Kind: Status, Requests: []int{1}}}}
	question := ask(words("a", 40), 3)
	var alone answer
	simulate(t, c, func(_ *testing.T, r *rig) { alone = r.do(question.at(ms)) })
	simulate(t, c, func(t *testing.T, r *rig) {
		a := r.all(call{path: "/tokenize", body: question.body}, question.at(ms))
		assert.Equal(t, 200, a[0].status)
		assert.Zero(t, a[0].end)
		assert.Equal(t, alone, a[1])
		assert.Len(t, r.Log(), 1)
	})
}

func TestTokenizeRefusesBadRequests(t *testing.T) {
	for body, want := range map[string]string{
		`{"content":"a"}`:              "send either prompt",
		`{"prompt":"a","messages":[]}`: "send either prompt",
		`{"prompt":1}`:                 "prompt has the wrong type",
	} {
		w := post(New(Config{}), "/tokenize", body)
		assert.Equal(t, 400, w.Code)
		assert.Contains(t, w.Body.String(), want)
	}
	assert.Equal(t, 401, post(New(Config{APIKey: "k"}), "/tokenize", `{"prompt":"a"}`).Code)
}
