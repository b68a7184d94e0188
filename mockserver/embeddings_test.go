package mockserver

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	openai "github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const embeddingsPath = "/v1/embeddings"

func embedding(text string) call {
	return call{path: embeddingsPath, body: fmt.Sprintf(`{"input":%q,"dimensions":4}`, text)}
}

func dot(a, b []float32) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}

func TestEmbeddingsAreUnitVectorsOfTheText(t *testing.T) {
	embed := func(c Config, req openai.EmbeddingRequest) openai.EmbeddingResponse {
		resp, err := openAIClient(t, c).CreateEmbeddings(t.Context(), req)
		require.NoError(t, err)
		return resp
	}
	batch := embed(Config{}, openai.EmbeddingRequest{Input: []string{"a b", "c", "a b"}})
	require.Len(t, batch.Data, 3)
	assert.Equal(t, openai.Usage{PromptTokens: 5, TotalTokens: 5}, batch.Usage)
	for i, d := range batch.Data {
		assert.Equal(t, i, d.Index)
		assert.Len(t, d.Embedding, 1536)
		assert.InDelta(t, 1, dot(d.Embedding, d.Embedding), 1e-6)
	}
	assert.Equal(t, batch.Data[0].Embedding, batch.Data[2].Embedding)
	assert.InDelta(t, 0, dot(batch.Data[0].Embedding, batch.Data[1].Embedding), 0.1)

	alone := embed(Config{Seed: 7}, openai.EmbeddingRequest{Input: "c", Model: "other", EncodingFormat: openai.EmbeddingEncodingFormatBase64})
	assert.Equal(t, batch.Data[1].Embedding, alone.Data[0].Embedding)

	ids := embed(Config{}, openai.EmbeddingRequest{Input: [][]int{{1, 2, 3}, {4}}, Dimensions: 8})
	assert.Equal(t, 4, ids.Usage.PromptTokens)
	assert.Len(t, ids.Data[1].Embedding, 8)
	assert.Equal(t, ids.Data[:1], embed(Config{}, openai.EmbeddingRequest{Input: []int{1, 2, 3}, Dimensions: 8}).Data)
}

func TestEmbeddingsTakeTTFTAndPrefillInASlot(t *testing.T) {
	for _, perReply := range []time.Duration{0, ms} {
		c := Config{TTFT: 100 * ms, PrefillPerToken: ms, TPOT: time.Hour, TPOTPerReply: perReply, Slots: 1, CacheTokens: 100, ReasoningTokens: 5, ReplyTokens: 50}
		simulate(t, c, func(t *testing.T, r *rig) {
			text := embedding(words("a", 40))
			got := r.all(text, text.at(ms))
			assert.Equal(t, millis(140, 280), []time.Duration{got[0].end, got[1].end})
			for _, e := range r.Log() {
				assert.Equal(t, []int{200, 40, 0, 0}, []int{e.Status, e.InputTokens, e.CachedTokens, e.OutputTokens})
			}
			assert.Regexp(t, `time_to_first_token_seconds_sum\S+ 0.419000000`, r.do(call{path: "/metrics"}).body)
		})
	}
}

func TestEmbeddingsObeyFaults(t *testing.T) {
	for _, c := range []struct {
		fault  Fault
		status int
		end    time.Duration
		valid  bool
	}{
		{Fault{Kind: Status, Status: 503}, 503, 0, true},
		{Fault{Kind: Stall, Duration: 700 * ms}, 200, 700 * ms, true},
		{Fault{Kind: Stall, AfterTokens: 1, Duration: 700 * ms}, 200, 100 * ms, true},
		{Fault{Kind: StreamError, AfterTokens: 5}, 500, 100 * ms, true},
		{Fault{Kind: Cut, AfterTokens: 5}, 200, 100 * ms, false},
		{Fault{Kind: Malformed}, 200, 100 * ms, false},
		{Fault{Kind: Reset}, 0, 100 * ms, false},
		{Fault{Kind: Hang}, 0, time.Second, false},
		{Fault{Kind: NoUsage}, 200, 100 * ms, true},
	} {
		simulate(t, Config{TTFT: 100 * ms, TPOT: 10 * ms, Faults: []Fault{c.fault}}, func(t *testing.T, r *rig) {
			got := r.do(embedding("a").leaving(time.Second))
			assert.Equal(t, []any{c.status, c.end, c.valid}, []any{got.status, got.end, json.Valid([]byte(got.body))}, c.fault)
			assert.Equal(t, c.fault.Kind == Stall, strings.Contains(got.body, "usage"), c.fault)
		})
	}
}

func TestEmbeddingsRefuseBadBodies(t *testing.T) {
	s := New(Config{})
	for body, want := range map[string]string{
		`{}`:                                    "input is missing",
		`{"input":[]}`:                          "input is missing or empty",
		`{"input":["a",""]}`:                    "input[1] is empty",
		`{"input":7}`:                           "input[0] is empty or has the wrong type",
		`{"input":[1,"a"]}`:                     "wrong type",
		`{"input":"a","dimensions":0}`:          "dimensions is 0",
		`{"input":"a","encoding_format":"hex"}`: "use float or base64",
		`{"dimensions":16384,"input":["a"` + strings.Repeat(`,"a"`, 512) + `]}`: "send at most 512",
	} {
		w := post(s, embeddingsPath, body)
		assert.Equal(t, 400, w.Code, want)
		assert.Contains(t, w.Body.String(), want)
	}
	w := post(s, "/openai/deployments/small/embeddings?api-version=1", `{"input":"a","dimensions":null,"encoding_format":null,"stream":true}`)
	assert.Contains(t, w.Body.String(), `{"object":"list","model":"small"`)
}
