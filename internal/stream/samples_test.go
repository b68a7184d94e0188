package stream

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	ms  = time.Millisecond
	sse = "text/event-stream"
)

func number(api *API) uint8 { return uint8(slices.Index(APIs, api)) }

// apiOf returns the API that a name starts with, or Chat.
func apiOf(name string) *API {
	return APIs[max(0, slices.IndexFunc(APIs, func(a *API) bool { return strings.HasPrefix(name, a.Name) }))]
}

type sample struct {
	Name, API, End string
	Status         int
	ContentType    string `json:"content_type"`
	Steps          []struct {
		At    time.Duration `json:"at_ms"`
		Write string
	}
	Want struct {
		OK            bool
		Kind, Message string
		TTFT          *float64 `json:"ttft_ms"`
		E2E           *float64 `json:"e2e_ms"`
		TPOT          *float64 `json:"tpot_ms"`
		Stall         *float64 `json:"stall_ms"`
		Output        int      `json:"output_tokens"`
	}
}

func (s *sample) body() (b []byte) {
	for _, step := range s.Steps {
		b = append(b, step.Write...)
	}
	return b
}

func samples(t testing.TB) (all []sample) {
	for _, name := range []string{"cases", "providers"} {
		raw, err := os.ReadFile("testdata/" + name + ".jsonl")
		require.NoError(t, err)
		for line := range bytes.Lines(raw) {
			var s sample
			require.NoError(t, json.Unmarshal(line, &s))
			all = append(all, s)
		}
	}
	require.NotEmpty(t, all)
	return all
}

func TestCases(t *testing.T) {
	var p Parser // shared, so that each case also meets the templates of the others
	for _, s := range samples(t) {
		t.Run(s.Name, func(t *testing.T) {
			if s.Status != 200 {
				assert.True(t, strings.HasSuffix(ErrorMessage(s.body()), s.Want.Message), ErrorMessage(s.body()))
				return
			}
			p.Reset(apiOf(s.API), s.ContentType, ReadOptions{Limit: 200})
			for _, step := range s.Steps {
				p.Feed([]byte(step.Write), step.At*ms)
			}
			if s.End == "hang" {
				assert.Contains(t, []State{Open, Finished}, p.State())
				return
			}
			r := p.Close(map[string]error{"abort": io.ErrUnexpectedEOF}[s.End])
			if !s.Want.OK {
				require.NotNil(t, r.Err)
				assert.Equal(t, Kind(s.Want.Kind), r.Err.Kind)
				assert.Contains(t, r.Err.Message, s.Want.Message)
				return
			}
			require.Nil(t, r.Err)
			inMS := func(d time.Duration) *float64 { return new(float64(d) / float64(ms)) }
			n := r.Usage.Output
			if n == 0 {
				n = len(r.Tokens)
			}
			var ttft, tpot, stall *float64
			if r.Streamed {
				var longest time.Duration
				for i, next := range append(slices.Clone(r.Tokens[1:]), r.Done) {
					longest = max(longest, next-r.Tokens[i])
				}
				ttft, stall = inMS(r.Tokens[0]), inMS(longest)
				if gaps := n - r.Hidden - 1; gaps > 0 {
					tpot = inMS((r.Done - r.Tokens[0]) / time.Duration(gaps))
				}
			}
			assert.Equal(t, s.Want.Output, n)
			assert.Equal(t, []*float64{s.Want.TTFT, s.Want.E2E, s.Want.TPOT, s.Want.Stall}, []*float64{ttft, inMS(r.Done), tpot, stall})
		})
	}
}

func recorded(t testing.TB, name string) []byte {
	raw, err := os.ReadFile("testdata/recorded/" + name + ".http")
	require.NoError(t, err)
	for _, blank := range []string{"\r\n\r\n", "\n\n"} {
		if _, body, ok := bytes.Cut(raw, []byte(blank)); ok {
			return body
		}
	}
	require.Fail(t, "no body", name)
	return nil
}

func TestRecorded(t *testing.T) {
	const us = time.Microsecond
	const llama, ollama = " and slow with server token", " from world red token to"
	replies := map[string]struct {
		events  int
		answer  string
		usage   Usage
		timings Timings
		kind    Kind
	}{
		"llamacpp/chat_nonstream":             {0, llama, Usage{20, 19, 5, 0, 0}, Timings{0, 159 * us, 392 * us, 5}, ""},
		"llamacpp/chat_stream_usage":          {5, llama, Usage{20, 0, 5, 0, 0}, Timings{0, 1171 * us, 478 * us, 5}, ""},
		"llamacpp/chat_stream_no_usage":       {5, llama, Usage{}, Timings{0, 255 * us, 404 * us, 5}, ""},
		"llamacpp/chat_stream_one_token":      {1, " and", Usage{20, 19, 1, 0, 0}, Timings{0, 193 * us, us, 1}, ""},
		"llamacpp/completions_stream_usage":   {5, " to blue first fast from", Usage{3, 2, 5, 0, 0}, Timings{0, 187 * us, 393 * us, 5}, ""},
		"llamacpp/messages_stream":            {3, " by green we", Usage{20, 19, 3, 0, 0}, Timings{}, ""},
		"llamacpp/responses_stream":           {3, " by green we", Usage{20, 19, 3, 0, 0}, Timings{}, ""},
		"llamacpp/models":                     {kind: Malformed},
		"llamacpp/metrics":                    {kind: Malformed},
		"ollama/chat_nonstream":               {0, ollama, Usage{20, 0, 5, 0, 0}, Timings{}, ""},
		"ollama/chat_stream_usage":            {5, ollama, Usage{20, 0, 5, 0, 0}, Timings{}, ""},
		"ollama/chat_stream_no_usage":         {5, ollama, Usage{}, Timings{}, ""},
		"ollama/chat_stream_one_token":        {1, " from", Usage{20, 0, 1, 0, 0}, Timings{}, ""},
		"ollama/chat_context_overflow_stream": {5, " stream at load token by", Usage{1024, 0, 5, 0, 0}, Timings{}, ""},
		"ollama/completions_stream_usage":     {5, ollama, Usage{20, 0, 5, 0, 0}, Timings{}, ""},
		"ollama/messages_stream":              {3, " by green we", Usage{0, 0, 3, 0, 0}, Timings{}, ""},
		"ollama/responses_stream":             {3, " by green we", Usage{20, 0, 3, 0, 0}, Timings{}, ""},
		"ollama/runner_died_midstream":        {12, " a to you a server green we prompt with batch test last", Usage{}, Timings{}, Truncated},
		"vllm/chat_stream":                    {4, "ser belie letter movie", Usage{13, 0, 4, 0, 0}, Timings{}, ""},
		"vllm/chat_stream_empty_tokens":       {1, " payZ", Usage{11, 0, 6, 0, 0}, Timings{}, ""},
		"vllm/chat_whole":                     {0, "X bo law road", Usage{13, 0, 4, 0, 0}, Timings{}, ""},
		"vllm/completions_stream":             {3, " market body close", Usage{3, 0, 3, 0, 0}, Timings{}, ""},
		"vllm/responses_stream":               {2, "v r thin", Usage{12, 0, 3, 0, 0}, Timings{}, ""},
		"vllm/embeddings":                     {0, "", Usage{6, 0, 0, 0, 0}, Timings{}, ""},
		"ollama/models":                       {kind: Malformed},
	}
	refusals := map[string]string{
		"llamacpp/chat_context_overflow_stream": "request (1519 tokens) exceeds the available context size (1024 tokens), try increasing it",
		"vllm/too_long":                         "This model's maximum context length is 2048 tokens. However, your request has 2511 input tokens. Please reduce the length of the input messages. None",
		"llamacpp/loading_503":                  "Loading model",
		"llamacpp/wrong_key":                    "Invalid API Key",
		"ollama/chat_unknown_model":             "model 'absent' not found",
	}
	files, err := filepath.Glob("testdata/recorded/*/*.http")
	require.NoError(t, err)
	assert.Len(t, files, len(replies)+len(refusals))

	for name, want := range refusals {
		assert.Equal(t, want, ErrorMessage(recorded(t, name)), name)
	}
	for name, want := range replies {
		t.Run(name, func(t *testing.T) {
			body, api := string(recorded(t, name)), apiOf(filepath.Base(name))
			r := parse(api, nil, body)
			assert.Equal(t, want.kind, kindOf(r))
			assert.Len(t, r.Tokens, want.events)
			assert.Equal(t, want.answer, r.Answer)
			assert.Equal(t, want.usage, r.Usage)
			assert.Equal(t, want.timings, r.Timings)
			if want.kind == "" {
				assert.Equal(t, want.events > 0, r.Streamed)
			}
			for _, other := range APIs {
				if other != api {
					assert.Equal(t, Malformed, kindOf(parse(other, nil, body)), "read as %v", other)
				}
			}
		})
	}
}
