package stream

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"
	"testing"

	openai "github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A shape is how one server writes a token event.
type shape struct {
	name string
	api  *API
	text string // " w" stands for the token, # for a counter ~ for padding and ^ for spaces
}

func (s shape) event(i int) string {
	words := []string{" the", `\n\n`, " naïve", ",", ` \"quoted`, " measurement", " of"}
	return strings.NewReplacer(" w", words[i%len(words)], "#", fmt.Sprint(i+1), "~", "Zq8rT0pLm3Xc"[i%11:], "^", strings.Repeat(" ", i*7%16)).Replace(s.text)
}

func shapes(t testing.TB) []shape {
	const head = `{"id":"chatcmpl-C4kQ0vJ8x1ZfT7n2WbYh5sLdE9aRu","object":"chat.completion.chunk","created":1798166609,"model":"gpt-4.1-2025-04-14","service_tier":"default","system_fingerprint":"fp_51e1070cf2","choices":[{"index":0,"delta":`
	const tail = `,"logprobs":null,"finish_reason":null}],"usage":null,"obfuscation":"~"}`
	all := []shape{
		{"openai/chat", Chat, data(head + `{"content":" w"}` + tail)},
		{"openai/chat_tool", Chat, data(head + `{"tool_calls":[{"index":0,"function":{"arguments":" w"}}]}` + tail)},
		{"other/chat_two_names", Chat, data(head + `{"reasoning":" w","reasoning_content":" w"}` + tail)},
		{"openai/responses", Responses, typed("response.output_text.delta", `,"sequence_number":#,"item_id":"msg_68a1f0c2d3e48190b7a65c4d3e2f10980a1b2c3d4e5f6071","output_index":0,"content_index":0,"delta":" w","logprobs":[],"obfuscation":"~"`)},
		{"anthropic/messages", Messages, "event: content_block_delta\n" + data(`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":" w"}^}`)},
		{"together/chat", Chat, data(`{"id":"8b43a5cf","object":"chat.completion.chunk","created":1798166609,"choices":[{"index":0,"text":" w","logprobs":null,"finish_reason":null,"seed":null,"delta":{"token_id":#,"role":"assistant","content":" w","tool_calls":null}}],"model":"m","usage":null}`)},
		{"openrouter/chat_reasoning", Chat, data(head + `{"content":"","reasoning":" w","reasoning_details":[{"type":"reasoning.summary","summary":" w","index":0}]}` + tail)},
		{"vllm/responses", Responses, typed("response.output_text.delta", `,"content_index":#,"delta":" w","item_id":"086b9fb5","logprobs":[],"output_index":0,"sequence_number":#`)},
		{"google/gemini", Gemini, data(`{"candidates": [{"content": {"parts": [{"text": " w"}],"role": "model"},"index": 0}],"usageMetadata": {"promptTokenCount": 8,"candidatesTokenCount": #,"totalTokenCount": 1#,"promptTokensDetails": [{"modality": "TEXT","tokenCount": 8}]},"modelVersion": "m","responseId": "kT2vaPa"}`)},
	}
	token, sequence := regexp.MustCompile(`"(content|text|delta)":" \w+"`), regexp.MustCompile(`("sequence_number":)\d+`)
	for _, server := range []string{"llamacpp/", "ollama/"} {
		for _, file := range []string{"chat_stream_usage", "completions_stream_usage", "responses_stream", "messages_stream"} {
			for event := range strings.SplitAfterSeq(string(recorded(t, server+file)), "\n\n") {
				if token.MatchString(event) {
					event = sequence.ReplaceAllString(token.ReplaceAllString(event, `"$1":" w"`), "$1#")
					all = append(all, shape{server + apiOf(file).Name, apiOf(file), event})
					break
				}
			}
		}
	}
	require.Len(t, all, 17)
	return all
}

func (s shape) events(n int) (all [][]byte) {
	for i := range n {
		all = append(all, []byte(s.event(i)))
	}
	return all
}

func TestTokensDoNotAllocate(t *testing.T) {
	for _, s := range shapes(t) {
		var p Parser
		events := s.events(100)
		allocs := testing.AllocsPerRun(3, func() { // its first run, which learns the shape, is not counted
			p.Reset(s.api, sse, ReadOptions{})
			for i, e := range events {
				p.Feed(e[:i], 1)
				p.Feed(e[i:], 1)
			}
		})
		assert.Zero(t, allocs, s.name)
		assert.Equal(t, len(events), p.Events(), s.name)
	}
}

// BenchmarkToken reads one token event a read, beside encoding/json on the event's data alone.
func BenchmarkToken(b *testing.B) {
	for _, s := range shapes(b) {
		events := s.events(256)
		b.Run(s.name+"/parser", func(b *testing.B) {
			b.ReportAllocs()
			var p Parser
			for i := 0; b.Loop(); i++ {
				if i%256 == 0 {
					p.Reset(s.api, sse, ReadOptions{})
				}
				p.Feed(events[i%256], 1)
			}
			require.Equal(b, Open, p.State())
		})
		b.Run(s.name+"/json", func(b *testing.B) {
			b.ReportAllocs()
			_, payload, _ := strings.Cut(s.event(0), "data: ")
			raw := []byte(payload)
			for b.Loop() {
				var v struct {
					Type    string
					Delta   any
					Choices []struct {
						Text  string
						Delta struct{ Content string }
					}
				}
				if err := json.Unmarshal(raw, &v); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkReply reads a whole short reply with a new Parser: the set-up cost at its worst.
func BenchmarkReply(b *testing.B) {
	for _, name := range []string{"llamacpp/chat_stream_usage", "llamacpp/responses_stream", "llamacpp/messages_stream"} {
		body, api := recorded(b, name), apiOf(path.Base(name))
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				var p Parser
				p.Reset(api, sse, ReadOptions{})
				p.Feed(body, 1)
				if err := p.Close(nil).Err; err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkEncode(b *testing.B) {
	for _, size := range []int{500, 1 << 20} {
		req := &openai.ChatCompletionRequest{MaxCompletionTokens: 9, Messages: []openai.ChatCompletionMessage{{Role: "user", Content: strings.Repeat("word ", size/5)}}}
		run := func(name string, encode func() ([]byte, error)) {
			b.Run(fmt.Sprint(size, "/", name), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if _, err := encode(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		for _, api := range APIs {
			run(api.Name, func() ([]byte, error) { return Encode(api, req, Options{Stream: true}) })
		}
		run("go-openai", func() ([]byte, error) { return json.Marshal(req) })
	}
}
