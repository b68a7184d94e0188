// Package agent is a travel assistant on anthropic-sdk-go, whose tools are slow web services. It knows nothing of streamslo.
//
// POST /chat takes {"message": "..."} and answers with lines of JSON, each with "text", "tool", "done" or "error".
package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"golang.org/x/sync/errgroup"
)

const (
	maxSteps    = 5
	toolTimeout = 30 * time.Second
)

// Config is what the service reads at start-up.
type Config struct {
	BaseURL, APIKey string
	// ToolsURL is the service that runs tools: a POST of the arguments to /NAME gives the result.
	ToolsURL string
	// ParallelTools is how many tools one request may run at once. The default is 8.
	ParallelTools int
}

var tools = []anthropic.ToolUnionParam{cityTool("weather"), cityTool("flights"), cityTool("hotels")}

func cityTool(name string) anthropic.ToolUnionParam {
	return anthropic.ToolUnionParamOfTool(anthropic.ToolInputSchemaParam{
		Properties: map[string]any{"city": map[string]string{"type": "string"}}, Required: []string{"city"},
	}, name)
}

type line struct {
	Text  string `json:"text,omitempty"`
	Tool  string `json:"tool,omitempty"`
	Done  bool   `json:"done,omitempty"`
	Error string `json:"error,omitempty"`
}

type server struct {
	Config
	client anthropic.Client
}

// New returns the service's handler.
func New(c Config) http.Handler {
	s := &server{c, anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL(c.BaseURL), option.WithAPIKey(c.APIKey))}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /chat", s.chat)
	return mux
}

func (s *server) chat(w http.ResponseWriter, r *http.Request) {
	var body struct{ Message string }
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&body) != nil || body.Message == "" {
		http.Error(w, `send {"message": "..."}`, http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	send := func(l line) {
		// A write that fails ends the request's context, and so the calls to the model and the tools.
		_ = json.NewEncoder(w).Encode(l)
		_ = http.NewResponseController(w).Flush()
	}
	if err := s.run(r.Context(), body.Message, send); err != nil && r.Context().Err() == nil {
		slog.Error("cannot answer", "error", err)
		send(line{Error: "the model is unavailable"})
	}
}

// run asks the model, and runs the tools that it calls, until it calls none.
func (s *server) run(ctx context.Context, message string, send func(line)) error {
	chat := []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(message))}
	for range maxSteps {
		reply, err := s.ask(ctx, chat, send)
		if err != nil {
			return err
		}
		if reply.StopReason != anthropic.StopReasonToolUse {
			send(line{Done: true})
			return nil
		}
		chat = append(chat, reply.ToParam(), s.runTools(ctx, reply, send))
	}
	return fmt.Errorf("no answer after %d steps", maxSteps)
}

func (s *server) ask(ctx context.Context, chat []anthropic.MessageParam, send func(line)) (*anthropic.Message, error) {
	stream := s.client.Messages.NewStreaming(ctx, anthropic.MessageNewParams{Model: "chat", MaxTokens: 256, Messages: chat, Tools: tools})
	defer stream.Close()
	var reply anthropic.Message
	for stream.Next() {
		event := stream.Current()
		if err := reply.Accumulate(event); err != nil {
			return nil, err
		}
		if event.Delta.Text != "" {
			send(line{Text: event.Delta.Text})
		}
	}
	if stream.Err() != nil || reply.StopReason == "" { // the SDK reports no error for a stream that just stops
		return nil, cmp.Or(stream.Err(), errors.New("the answer was cut off"))
	}
	return &reply, nil
}

// runTools returns the results of a reply's tool calls. The model is told of a tool that failed.
func (s *server) runTools(ctx context.Context, reply *anthropic.Message, send func(line)) anthropic.MessageParam {
	var calls []anthropic.ContentBlockUnion
	for _, block := range reply.Content {
		if block.Type == "tool_use" {
			calls = append(calls, block)
			send(line{Tool: block.Name})
		}
	}
	results := make([]anthropic.ContentBlockParamUnion, len(calls))
	var running errgroup.Group
	running.SetLimit(cmp.Or(s.ParallelTools, 8))
	for i, call := range calls {
		running.Go(func() error {
			result, err := s.callTool(ctx, call.Name, string(call.Input))
			if err != nil {
				result = err.Error()
			}
			results[i] = anthropic.NewToolResultBlock(call.ID, result, err != nil)
			return nil
		})
	}
	_ = running.Wait()
	return anthropic.NewUserMessage(results...)
}

func (s *server) callTool(ctx context.Context, name, arguments string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.ToolsURL+"/"+url.PathEscape(name), strings.NewReader(arguments))
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return "", errors.New(resp.Status)
	}
	result, err := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	return string(result), err
}
