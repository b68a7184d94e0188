package wire

import (
	"net/http"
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

// A matcher reports whether a request belongs to a route, and which model its path names.
type matcher func(*http.Request) (model string, ok bool)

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
	{geminiListPath, Route{API: gemini{}, List: geminiModels}},
	{openAIPath("models"), Route{API: Chat, List: openAIModels}},
	{geminiPath(":generateContent", ""), Route{API: gemini{}}},
	{geminiPath(":streamGenerateContent", "sse"), Route{API: gemini{stream: true, sse: true}}},
	{geminiPath(":streamGenerateContent", ""), Route{API: gemini{stream: true}}},
}

// Find returns the route for a request.
func Find(req *http.Request) (Route, bool) {
	for _, r := range routes {
		if model, ok := r.match(req); ok {
			r.Model = model
			return r.Route, true
		}
	}
	return Route{}, false
}

// openAIPath matches a name below /v1, and Azure OpenAI's forms of that path.
func openAIPath(name string) matcher {
	return func(r *http.Request) (string, bool) {
		if rest, ok := strings.CutPrefix(r.URL.Path, "/openai/deployments/"); ok {
			deployment, rest, _ := strings.Cut(rest, "/")
			return deployment, rest == name
		}
		base, ok := strings.CutSuffix(r.URL.Path, name)
		return "", ok && (base == "/v1/" || base == "/openai/v1/" || base == "/openai/")
	}
}
