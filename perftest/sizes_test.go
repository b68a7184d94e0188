package perftest_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A tokenizing model counts input with its own tokenizer, which it also serves: as vLLM does, or as llama.cpp does.
type tokenizing struct {
	llamaCpp bool
	count    func(text string) int
	// hidden tokens are added to every request, but not by /tokenize.
	hidden int

	mu                    sync.Mutex
	prompts               []string
	tokenized, duringLoad int
}

// byWord takes a word of over four letters as two tokens, and the start of a line as one more.
func byWord(text string) (n int) {
	for word := range strings.FieldsSeq(text) {
		n += 1 + min(len(word)/5, 1)
	}
	return n + strings.Count(text, "\n")
}

func (m *tokenizing) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in struct {
		Prompt, Content string
		Messages        []struct{ Role, Content string }
	}
	_ = json.NewDecoder(r.Body).Decode(&in)
	text := in.Prompt
	for _, message := range in.Messages {
		text += "<start> " + message.Role + "\n" + message.Content + " <end>\n"
	}
	m.mu.Lock()
	if strings.HasSuffix(r.URL.Path, "completions") {
		m.prompts = append(m.prompts, text)
	} else {
		m.tokenized++
		m.duringLoad += min(len(m.prompts), 1)
	}
	m.mu.Unlock()
	switch path := r.URL.Path; {
	case path == "/tokenize" && m.llamaCpp:
		_ = json.NewEncoder(w).Encode(map[string][]int{"tokens": make([]int, m.count(in.Content))})
	case path == "/tokenize":
		fmt.Fprintf(w, `{"count":%d}`, m.count(text))
	case path == "/apply-template" && m.llamaCpp:
		_ = json.NewEncoder(w).Encode(map[string]string{"prompt": text})
	case strings.HasSuffix(path, "completions"):
		time.Sleep(100 * ms)
		choice := map[bool]string{true: `"delta":{"content":"ok"}`, false: `"text":"ok"`}[in.Prompt == ""]
		fmt.Fprintf(w, "data: {\"choices\":[{%s,\"finish_reason\":\"length\"}],\"usage\":{\"prompt_tokens\":%d,\"completion_tokens\":1}}\n\ndata: [DONE]\n\n", choice, m.count(text)+m.hidden)
	default:
		http.NotFound(w, r)
	}
}

func exactly(w perftest.Workload) perftest.Scenario {
	return perftest.Scenario{Load: perftest.Users(8), Workload: w, Duration: 4 * time.Second, Warmup: 2, ExactSizes: true}
}

func TestExactSizes(t *testing.T) {
	t.Parallel()
	for name, w := range map[string]perftest.Workload{
		"synthetic":     fixtures.Synthetic(512, 1),
		"varied":        fixtures.Varied(fixtures.Uniform(30, 300), fixtures.Fixed(1)),
		"shared prefix": fixtures.SharedPrefix(2, 100, fixtures.Uncached(fixtures.Synthetic(60, 1))),
	} {
		for _, llamaCpp := range []bool{false, true} {
			for _, api := range []perftest.API{perftest.Chat, perftest.Completions} {
				m := &tokenizing{llamaCpp: llamaCpp, count: byWord}
				r := perftest.Run(t, simulate(m, func(e *perftest.Endpoint) { e.API = api }), exactly(w), assertions.NoWarnings())
				require.Len(t, r.Requests, 320)
				for _, q := range r.Requests {
					require.Equal(t, q.AskedInput, q.InputTokens, name)
					require.Equal(t, 100*ms, q.First-q.Due)
				}
				assert.Zero(t, m.duringLoad, "the tokenizer is asked only before the run")
				whole, openings := map[string]bool{}, map[string]bool{}
				for _, prompt := range m.prompts {
					whole[prompt], openings[strings.Join(strings.Fields(prompt)[:6], " ")] = true, true
				}
				assert.Len(t, whole, 322, name)
				assert.Len(t, openings, map[bool]int{true: 2, false: 322}[name == "shared prefix"], name)
			}
		}
	}

	m := &tokenizing{count: func(text string) int { return len(strings.Fields(text)) }}
	perftest.Run(t, simulate(m), exactly(fixtures.Synthetic(512, 1)), assertions.InputTokens().Max().AtMost(512), assertions.InputTokens().Min().AtLeast(512))
	assert.Equal(t, 19, m.tokenized, "a usual tokenizer needs few calls")

	m, s := &tokenizing{count: byWord}, exactly(fixtures.Synthetic(512, 1))
	s.ExactSizes = false
	perftest.Run(t, simulate(m), s, assertions.InputTokens().Min().AtLeast(513))
	assert.Zero(t, m.tokenized)
}

func TestExactSizesOnTheMock(t *testing.T) {
	for _, api := range []perftest.API{perftest.Chat, perftest.Completions, perftest.Responses, perftest.Messages, perftest.Gemini, perftest.Embeddings} {
		perftest.Run(t, mock(steady, func(e *perftest.Endpoint) { e.API = api }), exactly(fixtures.Synthetic(50, 1)),
			assertions.InputTokens().Min().AtLeast(50), assertions.InputTokens().Max().AtMost(50))
	}
}

func TestExactSizesKeepAConversationsHistory(t *testing.T) {
	m, s := &tokenizing{count: byWord}, exactly(fixtures.Conversation(fixtures.Fixed(2), fixtures.Synthetic(50, 1), fixtures.Synthetic(5, 1)))
	s.Load, s.Warmup = perftest.Users(1), 0
	r := perftest.Run(t, simulate(m), s, assertions.NoWarnings())
	assert.Equal(t, 50, r.Requests[0].InputTokens)
	assert.True(t, strings.HasPrefix(m.prompts[1], m.prompts[0]))
}

func TestExactSizesCountAComparisonsTag(t *testing.T) {
	t.Parallel()
	s := exactly(fixtures.Synthetic(40, 1))
	s.Duration, s.Requests, s.Warmup = 0, 8, 0
	var c perftest.Comparison
	spyOn(t, func(t testing.TB) { // the verdict does not matter
		e := perftest.Serve(t, &tokenizing{count: byWord})
		c = perftest.Compare(t, perftest.Pair{Base: e, Candidate: e, Blocks: 4}, s, assertions.InputTokens().Max().AddsAtMost(0))
	})
	require.Len(t, c.Candidate.Requests, 32)
	for _, q := range append(c.Base.Requests, c.Candidate.Requests...) {
		require.Equal(t, 40, q.InputTokens)
	}
}

func TestSizesThatCannotBeExactAreRefusedOrWarnedOf(t *testing.T) {
	synthetic := fixtures.Synthetic(100, 1)
	for want, c := range map[string]struct {
		server   http.Handler
		workload perftest.Workload
	}{
		"tokenizer did not answer (POST /tokenize: status 404": {http.NotFoundHandler(), synthetic},
		"the reply is not a tokenizer's":                       {http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }), synthetic},
		"does not count word by word":                          {&tokenizing{count: func(s string) int { return len(s) / 3 }}, synthetic},
		"no word of one token":                                 {&tokenizing{count: func(s string) int { return len(s) }}, synthetic},
		"too short to be unique":                               {&tokenizing{count: byWord}, fixtures.Synthetic(8, 1)},
		"no prompt of the workload has a size":                 {&tokenizing{count: byWord}, fixtures.Prompts(t, "../fixtures/testdata/prompts.jsonl")},
	} {
		r, seen := try(t, simulate(c.server), exactly(c.workload))
		assert.Nil(t, r, want)
		assert.Contains(t, seen.String(), want)
		if m, ok := c.server.(*tokenizing); ok {
			assert.Empty(t, m.prompts)
		}
	}

	r := perftest.Run(t, simulate(&tokenizing{count: byWord, hidden: 1}), exactly(synthetic))
	assert.Equal(t, []metrics.WarningKind{metrics.WarningLongInput}, warningKinds(r))
	assert.Contains(t, r.Warnings[0].Text, "320 of 320 prompts were over the size asked for")
}
