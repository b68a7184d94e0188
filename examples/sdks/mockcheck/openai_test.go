package mockcheck

import (
	"context"
	"errors"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/openai/openai-go/v3/shared"

	"github.com/streamslo/streamslo/perftest"
)

func newOpenAI(e perftest.Endpoint, retries int) *openai.Client {
	return new(openai.NewClient(option.WithBaseURL(e.URL+"/v1"), option.WithHTTPClient(e.Client), option.WithAPIKey(key), option.WithMaxRetries(retries)))
}

func askChat(ctx context.Context, e perftest.Endpoint, q question) (replies []reply, err error) {
	params := openai.ChatCompletionNewParams{
		Model: model, MaxCompletionTokens: openai.Int(int64(q.limit)),
		Messages: []openai.ChatCompletionMessageParamUnion{openai.DeveloperMessage(q.system), openai.UserMessage(q.user)},
	}
	for _, t := range q.tools {
		params.Tools = append(params.Tools, openai.ChatCompletionFunctionTool(shared.FunctionDefinitionParam{Name: t.name, Parameters: t.schema}))
	}
	if q.forceTool {
		params.ToolChoice.OfAuto = openai.String("required")
	}
	if q.format != nil {
		params.ResponseFormat.OfJSONSchema = &shared.ResponseFormatJSONSchemaParam{JSONSchema: shared.ResponseFormatJSONSchemaJSONSchemaParam{Name: "out", Schema: q.format}}
	}
	for {
		completion, thinking, err := sendChat(ctx, newOpenAI(e, q.retries), params, q.stream)
		if err != nil {
			return nil, err
		}
		choice, u := completion.Choices[0], completion.Usage
		r := reply{
			text: choice.Message.Content, thinking: thinking, atLimit: choice.FinishReason == "length",
			usage: usage{u.PromptTokens, u.PromptTokensDetails.CachedTokens, u.CompletionTokens, u.CompletionTokensDetails.ReasoningTokens},
		}
		params.Messages = append(params.Messages, choice.Message.ToParam())
		for _, c := range choice.Message.ToolCalls {
			r.calls = append(r.calls, call{c.ID, c.Function.Name, c.Function.Arguments})
			params.Messages = append(params.Messages, openai.ToolMessage(q.toolResult, c.ID))
		}
		if replies = append(replies, r); q.toolResult == "" || len(replies) == 2 {
			return replies, nil
		}
	}
}

func sendChat(ctx context.Context, c *openai.Client, params openai.ChatCompletionNewParams, streamed bool) (_ *openai.ChatCompletion, thinking string, _ error) {
	reasoning := func(raw string) string { // the SDK has no field for it
		text, _ := object(raw)["reasoning_content"].(string)
		return text
	}
	if !streamed {
		completion, err := c.Chat.Completions.New(ctx, params)
		if err != nil {
			return nil, "", err
		}
		return completion, reasoning(completion.Choices[0].Message.RawJSON()), nil
	}
	params.StreamOptions.IncludeUsage = openai.Bool(true)
	stream := c.Chat.Completions.NewStreaming(ctx, params)
	defer stream.Close()
	var all openai.ChatCompletionAccumulator
	for stream.Next() {
		if !all.AddChunk(stream.Current()) {
			return nil, "", errors.New("the accumulator refused a chunk")
		}
		for _, choice := range stream.Current().Choices {
			thinking += reasoning(choice.Delta.RawJSON())
		}
	}
	return &all.ChatCompletion, thinking, stream.Err()
}

func askResponses(ctx context.Context, e perftest.Endpoint, q question) (replies []reply, err error) {
	params := responses.ResponseNewParams{Model: model, MaxOutputTokens: openai.Int(int64(q.limit)), Instructions: openai.String(q.system)}
	input := &params.Input.OfInputItemList
	*input = append(*input, responses.ResponseInputItemParamOfMessage(q.user, responses.EasyInputMessageRoleUser))
	for _, t := range q.tools {
		params.Tools = append(params.Tools, responses.ToolParamOfFunction(t.name, t.schema, false))
	}
	if q.forceTool {
		params.ToolChoice.OfToolChoiceMode = openai.Opt(responses.ToolChoiceOptionsRequired)
	}
	if q.format != nil {
		params.Text.Format = responses.ResponseFormatTextConfigParamOfJSONSchema("out", q.format)
	}
	for {
		resp, err := sendResponses(ctx, newOpenAI(e, q.retries), params, q.stream)
		if err != nil {
			return nil, err
		}
		u := resp.Usage
		r := reply{
			text: resp.OutputText(), atLimit: resp.IncompleteDetails.Reason == "max_output_tokens",
			usage: usage{u.InputTokens, u.InputTokensDetails.CachedTokens, u.OutputTokens, u.OutputTokensDetails.ReasoningTokens},
		}
		for _, item := range resp.Output {
			switch item := item.AsAny().(type) {
			case responses.ResponseReasoningItem:
				r.thinking += item.Summary[0].Text
			case responses.ResponseOutputMessage:
				*input = append(*input, responses.ResponseInputItemUnionParam{OfOutputMessage: new(item.ToParam())})
			case responses.ResponseFunctionToolCall:
				r.calls = append(r.calls, call{item.CallID, item.Name, item.Arguments})
				*input = append(*input, responses.ResponseInputItemUnionParam{OfFunctionCall: new(item.ToParam())})
			}
		}
		for _, c := range r.calls {
			result := responses.ResponseInputItemFunctionCallOutputParam{CallID: openai.String(c.id)}
			result.Output.OfString = openai.String(q.toolResult)
			*input = append(*input, responses.ResponseInputItemUnionParam{OfFunctionCallOutput: &result})
		}
		if replies = append(replies, r); q.toolResult == "" || len(replies) == 2 {
			return replies, nil
		}
	}
}

func sendResponses(ctx context.Context, c *openai.Client, params responses.ResponseNewParams, streamed bool) (*responses.Response, error) {
	if !streamed {
		return c.Responses.New(ctx, params)
	}
	stream := c.Responses.NewStreaming(ctx, params)
	defer stream.Close()
	var last responses.Response
	deltas := map[string]string{}
	for stream.Next() {
		event := stream.Current()
		deltas[event.ItemID] += event.Delta
		if done := event.Text + event.Arguments; done != "" && done != deltas[event.ItemID] {
			return nil, errors.New("an item's deltas do not add up to its text")
		}
		last = event.Response
	}
	return &last, stream.Err()
}
