package mockcheck

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

const (
	ms    = time.Millisecond
	key   = "made-up-key"
	model = "some-model"
)

// A question is a request in any API.
type question struct {
	system, user string
	limit        int
	tools        []tool
	forceTool    bool
	format       map[string]any // a schema for the text
	stream       bool
	retries      int
	// If toolResult is set, each tool call gets it as its result, in a second request.
	toolResult string
}

type tool struct {
	name   string
	schema map[string]any
}

// A reply is what an SDK made of the mock's answer.
type reply struct {
	text, thinking string
	calls          []call
	atLimit        bool
	usage          usage
}

type call struct{ id, name, arguments string }

// In a usage, input includes cached, and output includes thinking.
type usage struct{ input, cached, output, thinking int64 }

// A client asks through one SDK. It returns a reply for each request that it made.
type client func(context.Context, perftest.Endpoint, question) ([]reply, error)

var clients = map[string]client{"chat": askChat, "responses": askResponses, "anthropic": askAnthropic, "gemini": askGemini}

// A session is one client with a mock of its own.
type session struct {
	*mockserver.Server
	api    string
	stream bool
	ask    func(question) ([]reply, error)
}

// withEachSDK runs a test with every client, streamed and whole.
func withEachSDK(t *testing.T, c mockserver.Config, test func(*testing.T, session)) {
	if c.APIKey == "" {
		c.APIKey = key
	}
	for api, ask := range clients {
		for mode, stream := range map[string]bool{"streamed": true, "whole": false} {
			t.Run(api+"/"+mode, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					server := mockserver.New(c)
					endpoint := perftest.Serve(t, server)
					test(t, session{server, api, stream, func(q question) ([]reply, error) {
						q.stream = stream
						return ask(t.Context(), endpoint, q)
					}})
				})
			})
		}
	}
}

func object(text string) (v map[string]any) {
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		panic(err)
	}
	return v
}

func countWords(text string) int { return len(strings.Fields(text)) }
