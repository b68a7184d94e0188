// Package llm is the model client that the fasthttp, gRPC and WebSocket examples share.
package llm

import (
	"context"
	"errors"
	"fmt"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
)

// A Message is one turn of a chat.
type Message = openai.ChatCompletionMessageParamUnion

// A Model answers a chat, and calls emit with each piece of text as it arrives. It returns nil only for a complete answer.
type Model func(ctx context.Context, chat []Message, emit func(text string) error) error

// New returns the model behind an OpenAI-compatible API.
func New(baseURL, apiKey string) Model {
	client := openai.NewClient(option.WithBaseURL(baseURL), option.WithAPIKey(apiKey))
	return func(ctx context.Context, chat []Message, emit func(string) error) error {
		stream := client.Chat.Completions.NewStreaming(ctx, openai.ChatCompletionNewParams{Model: "chat", Messages: chat, MaxTokens: openai.Int(256)})
		defer stream.Close()
		finished := false
		for stream.Next() {
			for _, choice := range stream.Current().Choices {
				finished = finished || choice.FinishReason != ""
				if choice.Delta.Content == "" {
					continue
				}
				if err := emit(choice.Delta.Content); err != nil {
					return err
				}
			}
		}
		if err := stream.Err(); err != nil {
			return fmt.Errorf("the model failed: %w", err)
		}
		if !finished { // the SDK reports no error for a stream that just stops
			return errors.New("the model's answer was cut off")
		}
		return nil
	}
}
