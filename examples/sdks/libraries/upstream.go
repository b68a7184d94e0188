package libraries

import (
	"context"
	"net/http"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	goopenai "github.com/sashabaranov/go-openai"
	langchainopenai "github.com/tmc/langchaingo/llms/openai"
	"google.golang.org/genai"
)

// An Upstream is a model's address, and the client that reaches it.
type Upstream struct {
	URL, APIKey string
	Client      *http.Client
}

// GoOpenAI returns go-openai's client for the model.
func (u Upstream) GoOpenAI() *goopenai.Client {
	config := goopenai.DefaultConfig(u.APIKey)
	config.BaseURL, config.HTTPClient = u.URL+"/v1", u.Client
	return goopenai.NewClientWithConfig(config)
}

// OpenAIGo returns openai-go's client for the model.
func (u Upstream) OpenAIGo() *openai.Client {
	return new(openai.NewClient(option.WithBaseURL(u.URL+"/v1"), option.WithAPIKey(u.APIKey), option.WithHTTPClient(u.Client)))
}

// Anthropic returns anthropic-sdk-go's client for the model.
func (u Upstream) Anthropic() *anthropic.Client {
	return new(anthropic.NewClient(anthropicoption.WithoutEnvironmentDefaults(),
		anthropicoption.WithBaseURL(u.URL), anthropicoption.WithAPIKey(u.APIKey), anthropicoption.WithHTTPClient(u.Client)))
}

// GenAI returns genai's client for the model.
func (u Upstream) GenAI(ctx context.Context) (*genai.Client, error) {
	return genai.NewClient(ctx, &genai.ClientConfig{
		Backend: genai.BackendGeminiAPI, APIKey: u.APIKey, HTTPClient: u.Client, HTTPOptions: genai.HTTPOptions{BaseURL: u.URL},
	})
}

// LangChainGo returns langchaingo's client for the model, by OpenAI's chat API.
func (u Upstream) LangChainGo() (*langchainopenai.LLM, error) {
	return langchainopenai.New(langchainopenai.WithBaseURL(u.URL+"/v1"), langchainopenai.WithToken(u.APIKey),
		langchainopenai.WithHTTPClient(u.Client), langchainopenai.WithModel(modelName))
}
