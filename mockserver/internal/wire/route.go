package wire

import (
	"net/url"
	"strings"
)

// A Route is what a URL asks for.
type Route struct {
	API API
	// Model is the model or deployment that the path names, if it names one.
	Model string
	// List is set if the path lists the models. It returns the body.
	List func(model string) []byte
}

// A matcher reports whether a URL belongs to a route, and which model its path names.
type matcher func(*url.URL) (model string, ok bool)

// routes are tried in order.
var routes = []struct {
	match matcher
	Route
}{
	{openAIPath("chat/completions"), Route{API: Chat}},
	{openAIPath("completions"), Route{API: completions{}}},
	{openAIPath("responses"), Route{API: responses{}}},
	{openAIPath("messages"), Route{API: messages{}}},
	{openAIPath("embeddings"), Route{API: embeddings{}}},
	{openAIPath("models"), Route{API: Chat, List: openAIModels}},
	{geminiPath(":generateContent", ""), Route{API: gemini{}}},
	{geminiPath(":streamGenerateContent", "sse"), Route{API: gemini{stream: true, sse: true}}},
	{geminiPath(":streamGenerateContent", ""), Route{API: gemini{stream: true}}},
	{geminiListPath, Route{API: gemini{}, List: geminiModels}},
}

// Find returns the route for a URL.
func Find(u *url.URL) (Route, bool) {
	for _, r := range routes {
		if model, ok := r.match(u); ok {
			r.Model = model
			return r.Route, true
		}
	}
	return Route{}, false
}

// openAIPath matches a name below /v1, and Azure OpenAI's forms of that path.
func openAIPath(name string) matcher {
	return func(u *url.URL) (string, bool) {
		if rest, ok := strings.CutPrefix(u.Path, "/openai/deployments/"); ok {
			deployment, rest, _ := strings.Cut(rest, "/")
			return deployment, rest == name
		}
		base, ok := strings.CutSuffix(u.Path, name)
		return "", ok && (base == "/v1/" || base == "/openai/v1/" || base == "/openai/")
	}
}
