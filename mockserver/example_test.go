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
