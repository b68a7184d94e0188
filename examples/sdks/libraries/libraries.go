package libraries

import (
	"context"
	"errors"
	"io"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"
	goopenai "github.com/sashabaranov/go-openai"
	"github.com/tmc/langchaingo/llms"
	"google.golang.org/genai"
)

const modelName = "chat"

// GoOpenAI streams from the Responses API, as go-openai's README does.
func GoOpenAI(ctx context.Context, model Upstream, prompt string, emit func(string)) error {
	stream, err := model.GoOpenAI().CreateResponseStream(ctx, goopenai.CreateResponseRequest{Model: modelName, Input: prompt})
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		event, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if event.Type == goopenai.ResponseStreamEventOutputTextDelta {
			emit(event.Delta)
		}
	}
}

// GoOpenAIChat is the same loop on chat completions.
func GoOpenAIChat(ctx context.Context, model Upstream, prompt string, emit func(string)) error {
	stream, err := model.GoOpenAI().CreateChatCompletionStream(ctx, goopenai.ChatCompletionRequest{
		Model: modelName, Messages: []goopenai.ChatCompletionMessage{{Role: goopenai.ChatMessageRoleUser, Content: prompt}},
	})
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, choice := range chunk.Choices {
			emit(choice.Delta.Content)
		}
	}
}

// OpenAIGo streams from the Responses API, as openai-go's README does.
func OpenAIGo(ctx context.Context, model Upstream, prompt string, emit func(string)) error {
	stream := model.OpenAIGo().Responses.NewStreaming(ctx, responses.ResponseNewParams{
		Model: modelName, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(prompt)},
	})
	defer stream.Close()
	for stream.Next() {
		emit(stream.Current().Delta)
	}
	return stream.Err()
}

// Anthropic follows anthropic-sdk-go's example message-streaming, as its README shows no stream.
func Anthropic(ctx context.Context, model Upstream, prompt string, emit func(string)) error {
	stream := model.Anthropic().Messages.NewStreaming(ctx, anthropic.MessageNewParams{
		Model: modelName, MaxTokens: 1024, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))},
	})
	defer stream.Close()
	for stream.Next() {
		if event, ok := stream.Current().AsAny().(anthropic.ContentBlockDeltaEvent); ok {
			emit(event.Delta.Text)
		}
	}
	return stream.Err()
}

// GenAI follows genai's example of GenerateContentStream, as its README shows no stream.
func GenAI(ctx context.Context, model Upstream, prompt string, emit func(string)) error {
	client, err := model.GenAI(ctx)
	if err != nil {
		return err
	}
	for result, err := range client.Models.GenerateContentStream(ctx, modelName, genai.Text(prompt), nil) {
		if err != nil {
			return err
		}
		emit(result.Text())
	}
	return nil
}

// LangChainGo is the call in langchaingo's README, with its option for streaming.
func LangChainGo(ctx context.Context, model Upstream, prompt string, emit func(string)) error {
	llm, err := model.LangChainGo()
	if err != nil {
		return err
	}
	_, err = llms.GenerateFromSinglePrompt(ctx, llm, prompt, llms.WithStreamingFunc(func(_ context.Context, chunk []byte) error {
		emit(string(chunk))
		return nil
	}))
	return err
}
