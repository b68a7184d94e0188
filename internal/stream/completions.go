package stream

import (
	"strings"

	openai "github.com/sashabaranov/go-openai"

	"github.com/streamslo/streamslo/perftest/spec"
)

// Completions is OpenAI's legacy completions API.
var Completions = &API{
	Name: spec.Completions.String(), Path: "/completions", KeyHeaders: bearer, Azure: AzureDeployment,
	limitPaths: []string{"max_tokens"}, usageOnRequest: true,
	encode: encodeCompletions, event: completionsEvent, plain: completionsPlain, endsAtDone: true,
}

// encodeCompletions joins the messages' text with blank lines: the API has no roles.
func encodeCompletions(d *draft) error {
	d.limit("max_tokens")
	d.askForUsage()
	d.pass("temperature", "top_p", "stop", "presence_penalty", "frequency_penalty", "seed", "logit_bias", "user", "guided_choice")
	if d.take("logprobs") != nil {
		d.take("top_logprobs")
		d.body["logprobs"] = d.req.TopLogProbs
	}
	var texts []string
	err := d.eachMessage(func(m *openai.ChatCompletionMessage) error {
		if len(m.ToolCalls) > 0 || m.Role == openai.ChatMessageRoleTool {
			return unsupported("tool calls and their results")
		}
		parts, err := partsOf(m)
		for _, part := range parts {
			if part.ImageURL != nil {
				return unsupported("an image")
			}
			texts = append(texts, part.Text)
		}
		return err
	})
	d.body["prompt"] = strings.Join(texts, "\n\n")
	return err
}

func completionsEvent(_ string, data []byte) (e event) {
	var c completion
	c.read(&e, "completions", data)
	for _, choice := range c.Choices {
		if choice.Text != nil {
			e.tokens.add(answer, *choice.Text)
			e.blank = len(e.tokens) == 0 && !e.finish
		} else if choice.Delta != nil || choice.Message != nil {
			e.foreign("completions", data)
		}
	}
	return e
}

func completionsPlain(data []byte) event {
	e := completionsEvent("", data)
	e.whole, e.tokens = e.tokens, nil
	return e
}
