package mockserver_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	openai "github.com/sashabaranov/go-openai"

	"github.com/streamslo/streamslo/mockserver"
)

func ExampleNew() {
	server := httptest.NewServer(mockserver.New(mockserver.Config{TTFT: 5 * time.Millisecond, TPOT: time.Millisecond}))
	defer server.Close()

	config := openai.DefaultConfig("")
	config.BaseURL = server.URL + "/v1"
	reply, err := openai.NewClientWithConfig(config).CreateChatCompletion(context.Background(), openai.ChatCompletionRequest{
		Messages:            []openai.ChatCompletionMessage{{Role: "user", Content: "Name a long river"}},
		MaxCompletionTokens: 10,
	})
	fmt.Println(reply.Usage.PromptTokens, reply.Usage.CompletionTokens, err)
	// Output: 4 10 <nil>
}

func ExampleServer_Log() {
	model := mockserver.New(mockserver.Config{Faults: []mockserver.Fault{
		{Kind: mockserver.Status, Status: http.StatusServiceUnavailable, Requests: []int{0}},
	}})
	for range 2 {
		model.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("POST", "/v1/completions", strings.NewReader(`{"max_tokens":5}`)))
	}
	for _, e := range model.Log() {
		fmt.Println(e.Status, e.OutputTokens, e.Faults)
	}
	// Output:
	// 503 0 [status]
	// 200 5 []
}

func ExampleLoadConfig() {
	dir, err := os.MkdirTemp("", "mock")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	path := filepath.Join(dir, "mock.json")
	if err := (mockserver.Config{TTFT: 200 * time.Millisecond, Slots: 4}).Save(path); err != nil {
		panic(err)
	}
	config, err := mockserver.LoadConfig(path)
	fmt.Println(config.TTFT, config.Slots, err)
	// Output: 200ms 4 <nil>
}

// serve starts a mock, and returns a client for it.
func serve(c mockserver.Config) (client *openai.Client, stop func()) {
	server := httptest.NewServer(mockserver.New(c))
	config := openai.DefaultConfig("")
	config.BaseURL = server.URL + "/v1"
	return openai.NewClientWithConfig(config), server.Close
}

var weather = []openai.ChatCompletionMessage{{Role: "user", Content: "What is the weather in Oslo?"}}

func ExampleConfig_script() {
	client, stop := serve(mockserver.Config{Script: func(r mockserver.Request) mockserver.Reply {
		if last := r.Messages[len(r.Messages)-1]; last.Role == "tool" {
			return mockserver.Reply{Text: "The forecast says " + last.Text}
		}
		return mockserver.Reply{ToolCalls: []mockserver.ToolCall{{Name: "forecast", Arguments: `{"city":"Oslo"}`}}}
	}})
	defer stop()

	first, err := client.CreateChatCompletion(context.Background(), openai.ChatCompletionRequest{Messages: weather})
	if err != nil {
		panic(err)
	}
	call := first.Choices[0].Message.ToolCalls[0]
	fmt.Println(call.Function.Name, call.Function.Arguments)

	second, err := client.CreateChatCompletion(context.Background(), openai.ChatCompletionRequest{Messages: []openai.ChatCompletionMessage{
		weather[0], first.Choices[0].Message, {Role: "tool", ToolCallID: call.ID, Content: "rain"},
	}})
	if err != nil {
		panic(err)
	}
	fmt.Println(second.Choices[0].Message.Content)
	// Output:
	// forecast {"city":"Oslo"}
	// The forecast says rain
}

func ExampleCannedReply() {
	client, stop := serve(mockserver.Config{Replies: []mockserver.CannedReply{
		{Prompt: "weather", Text: "It is raining."},
		{Text: "I do not know."},
	}})
	defer stop()

	reply, err := client.CreateChatCompletion(context.Background(), openai.ChatCompletionRequest{Messages: weather})
	if err != nil {
		panic(err)
	}
	fmt.Println(reply.Choices[0].Message.Content, reply.Usage.CompletionTokens)
	// Output: It is raining. 3
}

func ExampleConfig_rateLimit() {
	model := mockserver.New(mockserver.Config{RequestsPerMinute: 2})
	for range 3 {
		w := httptest.NewRecorder()
		model.ServeHTTP(w, httptest.NewRequest("POST", "/v1/completions", strings.NewReader(`{"max_tokens":5}`)))
		fmt.Println(w.Code, w.Header().Get("X-Ratelimit-Remaining-Requests"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}
