package mockcheck

import (
	"context"
	"encoding/json"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genai"

	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

func newGemini(ctx context.Context, e perftest.Endpoint) (*genai.Client, error) {
	return genai.NewClient(ctx, &genai.ClientConfig{
		Backend: genai.BackendGeminiAPI, APIKey: key, HTTPClient: e.Client, HTTPOptions: genai.HTTPOptions{BaseURL: e.URL},
	})
}

func askGemini(ctx context.Context, e perftest.Endpoint, q question) (replies []reply, err error) {
	c, err := newGemini(ctx, e)
	if err != nil {
		return nil, err
	}
	config := &genai.GenerateContentConfig{MaxOutputTokens: int32(q.limit), SystemInstruction: genai.NewContentFromText(q.system, genai.RoleUser)}
	for _, t := range q.tools {
		config.Tools = append(config.Tools, &genai.Tool{FunctionDeclarations: []*genai.FunctionDeclaration{{Name: t.name, ParametersJsonSchema: t.schema}}})
	}
	if q.forceTool {
		config.ToolConfig = &genai.ToolConfig{FunctionCallingConfig: &genai.FunctionCallingConfig{Mode: genai.FunctionCallingConfigModeAny}}
	}
	if q.format != nil {
		config.ResponseMIMEType, config.ResponseJsonSchema = "application/json", q.format
	}
	contents := genai.Text(q.user)
	for {
		chunks, err := sendGemini(ctx, c, contents, config, q.stream)
		if err != nil {
			return nil, err
		}
		last := chunks[len(chunks)-1]
		u := last.UsageMetadata
		r := reply{
			atLimit: last.Candidates[0].FinishReason == genai.FinishReasonMaxTokens,
			usage:   usage{int64(u.PromptTokenCount), int64(u.CachedContentTokenCount), int64(u.CandidatesTokenCount + u.ThoughtsTokenCount), int64(u.ThoughtsTokenCount)},
		}
		var results []*genai.Part
		for _, chunk := range chunks {
			contents = append(contents, chunk.Candidates[0].Content) // as the SDK's own Chat keeps its history
			for _, part := range chunk.Candidates[0].Content.Parts {
				switch f := part.FunctionCall; {
				case f != nil:
					arguments, _ := json.Marshal(f.Args)
					r.calls = append(r.calls, call{f.ID, f.Name, string(arguments)})
					results = append(results, genai.NewPartFromFunctionResponse(f.Name, map[string]any{"output": q.toolResult}))
				case part.Thought:
					r.thinking += part.Text
				default:
					r.text += part.Text
				}
			}
		}
		contents = append(contents, genai.NewContentFromParts(results, genai.RoleUser))
		if replies = append(replies, r); q.toolResult == "" || len(replies) == 2 {
			return replies, nil
		}
	}
}

func sendGemini(ctx context.Context, c *genai.Client, contents []*genai.Content, config *genai.GenerateContentConfig, streamed bool) (chunks []*genai.GenerateContentResponse, err error) {
	if !streamed {
		resp, err := c.Models.GenerateContent(ctx, model, contents, config)
		return append(chunks, resp), err
	}
	for chunk, err := range c.Models.GenerateContentStream(ctx, model, contents, config) {
		if err != nil {
			return nil, err
		}
		chunks = append(chunks, chunk)
	}
	return chunks, nil
}

func TestGeminiOnEachBackend(t *testing.T) {
	bearer := http.Header{"Authorization": {"Bearer " + key}}
	for base, config := range map[string]genai.ClientConfig{
		"/v1":                        {Backend: genai.BackendGeminiAPI, APIKey: key},
		"/v1beta":                    {Backend: genai.BackendGeminiAPI, APIKey: key, HTTPOptions: genai.HTTPOptions{APIVersion: "v1beta"}},
		"/v1beta1/publishers/google": {Backend: genai.BackendVertexAI, APIKey: key},
		"/v1beta1/projects/p/locations/l/publishers/google": {Backend: genai.BackendVertexAI, Project: "p", Location: "l", HTTPOptions: genai.HTTPOptions{Headers: bearer}},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := mockserver.New(mockserver.Config{APIKey: key, Model: "tiny", ReplyTokens: 5})
			e := perftest.Serve(t, server)
			// Given a client, the SDK does not look for the machine's credentials.
			config.HTTPClient, config.HTTPOptions.BaseURL = e.Client, e.URL
			c, err := genai.NewClient(t.Context(), &config)
			require.NoError(t, err)

			chunks, err := sendGemini(t.Context(), c, genai.Text("hello"), nil, true)
			require.NoError(t, err)
			require.Len(t, chunks, 5)
			assert.Equal(t, genai.FinishReasonStop, chunks[4].Candidates[0].FinishReason)
			assert.Equal(t, base+"/models/"+model+":streamGenerateContent", server.Log()[0].Path)

			page, err := c.Models.List(t.Context(), nil)
			require.NoError(t, err)
			assert.Equal(t, "models/tiny", page.Items[0].Name)
		})
	}
}
