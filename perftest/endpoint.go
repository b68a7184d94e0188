package perftest

import (
	"net/http"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/gate"
	"github.com/streamslo/streamslo/internal/testnet"
)

// A Target is what a scenario runs against: an [Endpoint] or a [Simulated].
type Target interface{ target() }

// An API is the protocol that an endpoint speaks.
type API int

// The APIs.
const (
	Chat        API = iota // OpenAI chat completions
	Completions            // OpenAI legacy completions
	Responses              // OpenAI Responses
	Messages               // Anthropic Messages
	Gemini                 // Google's generateContent, on its own host or Vertex AI
	// Embeddings is OpenAI's embeddings API. Each message of a request is one input, and the length limit is not used.
	// Replies have E2E, request and input-token rates and input cost, but no output tokens.
	Embeddings
)

// String returns "chat", "completions", "responses", "messages", "gemini" or "embeddings".
func (a API) String() string { return gate.APIName(int(a)) }

// A Budget limits one call of Run, Bench, Measure, Compare, Sweep or Capacity, warm-up included.
// A zero field sets no limit. Each request's worst case is reserved before it is sent, so dollars
// and tokens need a length limit on every request but for embeddings, and dollars a price. Running out fails the test.
type Budget struct {
	USD              float64
	Requests, Tokens int
}

// An Endpoint is a server to measure. [Serve] and [FromEnv] return one, or fill one in.
type Endpoint struct {
	// URL is the server's root, or its API base such as https://example.com/v1. An operation's full URL is used as given.
	// With no Model, the only one that the server lists is used.
	URL, Model, APIKey string
	API                API
	// Client, if set, supplies the transport. It is copied, not changed.
	Client *http.Client
	Price  Price
	Budget Budget

	// Header is added to every request.
	Header http.Header
	// Body holds extra top-level fields for every request, such as "ignore_eos". A nil value removes one.
	Body map[string]any
	// LimitField is chat's name for the length limit: "max_tokens" or "max_completion_tokens".
	// If it is empty the first is sent, and the second to a server that refuses that by name.
	LimitField string
	// NoStream asks for whole replies, which have E2E and throughput but no token times.
	NoStream bool
	// CacheControl marks the system prompt, and in a conversation the last message, with cache_control.
	// It is for Messages, where Anthropic caches nothing that is not marked.
	CacheControl bool
	// AzureAPIVersion, if set, uses Azure OpenAI's paths and key header. Model is then the deployment.
	AzureAPIVersion string
	// MetricsURL, if set, is a vLLM, SGLang or llama.cpp /metrics page to sample every second of the run.
	// A path such as "/metrics" is on the server of URL.
	MetricsURL string
	// ReadyTimeout is how long to wait for a server that says it is still loading. The default is 2 minutes.
	ReadyTimeout time.Duration
	// CountTokens, if set, counts the tokens in a text where the server reports no usage.
	CountTokens func(text string) int

	// Backend, if set, is called in place of HTTP.
	Backend Backend
	// Route, if set, is the service's own API, and takes the place of API.
	Route *Route
	// Upstreams are the models that the service calls, each from [Meter]. Costs, spend and budgets are then those of
	// the calls to them, each at its own Price, and this endpoint's Price is not used. To price several
	// models behind one meter, list it again with another Model and Price. The first takes the models that are not listed.
	Upstreams []Endpoint
	// Live marks a Backend or a loopback address that is outside the test's control. It then gets the rules
	// of any live endpoint: the run needs -count=1, is under the environment's budget, and takes turns by its URL.
	Live bool

	origin  gate.Origin
	network *testnet.Network // nil unless the test serves it
}

func (Endpoint) target() {}

// String describes the endpoint without its secrets.
func (e Endpoint) String() string {
	d := e.internal().Describe()
	return strings.TrimSpace(strings.Join([]string{d.API, d.URL, d.Model}, " "))
}

// GoString is [Endpoint.String], so that %#v shows no secrets either.
func (e Endpoint) GoString() string { return "perftest.Endpoint(" + e.String() + ")" }

func (e Endpoint) internal() *gate.Endpoint {
	var upstreams []gate.Endpoint
	for _, u := range e.Upstreams {
		u.Upstreams = nil
		upstreams = append(upstreams, *u.internal())
	}
	return &gate.Endpoint{
		URL: e.URL, Model: e.Model, APIKey: e.APIKey, API: int(e.API), Client: e.Client, Price: e.Price, Budget: budget.Amount(e.Budget),
		Header: e.Header, Body: e.Body, LimitField: e.LimitField, NoStream: e.NoStream, AzureAPIVersion: e.AzureAPIVersion,
		MetricsURL: e.MetricsURL, ReadyTimeout: e.ReadyTimeout, CountTokens: e.CountTokens, Backend: generateFunc(e.Backend),
		CacheControl: e.CacheControl, Route: e.Route.internal(), Upstreams: upstreams, Live: e.Live, Origin: e.origin,
	}
}
