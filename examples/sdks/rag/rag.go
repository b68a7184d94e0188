// Package rag answers questions from a set of passages, with openai-go. It knows nothing of streamslo.
//
// POST /ask takes {"question": "..."} and answers with server-sent events: "sources", any number of "token",
// and then "done" or "error".
package rag

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
)

// Config is what the service reads at start-up.
type Config struct {
	BaseURL, APIKey string
	// Index comes from an offline job that embeds the passages.
	Index []Passage
	// RewriteQuery has the model turn each question into search terms first.
	RewriteQuery bool
}

// A Passage is a piece of a document, with its embedding of unit length.
type Passage struct {
	Text   string
	Vector []float64
}

type server struct {
	Config
	client openai.Client
}

// New returns the service's handler.
func New(c Config) http.Handler {
	s := &server{c, openai.NewClient(option.WithBaseURL(c.BaseURL), option.WithAPIKey(c.APIKey))}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /ask", s.ask)
	return mux
}

func (s *server) ask(w http.ResponseWriter, r *http.Request) {
	var body struct{ Question string }
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&body) != nil || body.Question == "" {
		http.Error(w, `send {"question": "..."}`, http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(event string, value any) {
		data, _ := json.Marshal(value)
		// A write that fails ends the request's context, and so the call to the model.
		_, _ = fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, data)
		_ = http.NewResponseController(w).Flush()
	}
	if err := s.answer(r.Context(), body.Question, send); err != nil && r.Context().Err() == nil {
		slog.Error("cannot answer", "error", err)
		send("error", map[string]string{"message": "the model is unavailable"})
	}
}

func (s *server) answer(ctx context.Context, question string, send func(event string, value any)) error {
	sources, err := s.retrieve(ctx, question)
	if err != nil {
		return err
	}
	send("sources", map[string][]string{"passages": sources})

	stream := s.client.Chat.Completions.NewStreaming(ctx, prompt("Answer from these passages.\n"+strings.Join(sources, "\n"), question, 256))
	defer stream.Close()
	finished := false
	for stream.Next() {
		for _, choice := range stream.Current().Choices {
			if choice.Delta.Content != "" {
				send("token", map[string]string{"text": choice.Delta.Content})
			}
			finished = finished || choice.FinishReason != ""
		}
	}
	if stream.Err() != nil || !finished { // the SDK reports no error for a stream that just stops
		return cmp.Or(stream.Err(), errors.New("the answer was cut off"))
	}
	send("done", struct{}{})
	return nil
}

// retrieve returns the three passages that are nearest to the question.
func (s *server) retrieve(ctx context.Context, query string) ([]string, error) {
	if s.RewriteQuery {
		reply, err := s.client.Chat.Completions.New(ctx, prompt("Rewrite the question as search terms.", query, 16))
		if err != nil || len(reply.Choices) == 0 {
			return nil, cmp.Or(err, errors.New("no search terms came back"))
		}
		query = reply.Choices[0].Message.Content
	}
	reply, err := s.client.Embeddings.New(ctx, openai.EmbeddingNewParams{Model: "embed", Input: openai.EmbeddingNewParamsInputUnion{OfString: openai.String(query)}})
	if err != nil || len(reply.Data) == 0 {
		return nil, cmp.Or(err, errors.New("no embedding came back"))
	}
	vector, score := reply.Data[0].Embedding, map[string]float64{}
	var texts []string
	for _, p := range s.Index {
		if len(p.Vector) != len(vector) {
			return nil, fmt.Errorf("the index has %d dimensions, and the model %d", len(p.Vector), len(vector))
		}
		for i, x := range vector {
			score[p.Text] += x * p.Vector[i]
		}
		texts = append(texts, p.Text)
	}
	slices.SortStableFunc(texts, func(a, b string) int { return cmp.Compare(score[b], score[a]) })
	return texts[:min(3, len(texts))], nil
}

func prompt(system, user string, limit int64) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model: "chat", MaxTokens: openai.Int(limit),
		Messages: []openai.ChatCompletionMessageParamUnion{openai.SystemMessage(system), openai.UserMessage(user)},
	}
}
