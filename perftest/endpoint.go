package perftest

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A Target is what a scenario runs against: an [Endpoint] or a [Simulated].
type Target interface{ target() }

// An API is the protocol that an endpoint speaks.
type API int

// The APIs.
const (
	Chat        = API(stream.Chat)        // OpenAI chat completions
	Completions = API(stream.Completions) // OpenAI legacy completions
	Responses   = API(stream.Responses)   // OpenAI Responses
	Messages    = API(stream.Messages)    // Anthropic Messages
)

// String returns "chat", "completions", "responses" or "messages".
func (a API) String() string {
	if a < Chat || a > Messages {
		return fmt.Sprintf("API(%d)", int(a))
	}
	return stream.API(a).String()
}

// A Budget limits one call of Run, Bench, Measure, Compare, Sweep or Capacity, warm-up included.
// A zero field sets no limit. Each request's worst case is reserved before it is sent, so dollars
// and tokens need a length limit on every request, and dollars a price. Running out fails the test.
type Budget struct {
	USD              float64
	Requests, Tokens int
}

// An Endpoint is a server to measure. [Serve] and [FromEnv] return one, or fill one in.
type Endpoint struct {
	// URL is the server's root, or its API base such as https://example.com/v1.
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
	// AzureAPIVersion, if set, uses Azure OpenAI's paths and key header. Model is then the deployment.
	AzureAPIVersion string
	// MetricsURL, if set, is a vLLM, SGLang or llama.cpp /metrics page to read before and after the run.
	// A path such as "/metrics" is on the server of URL.
	MetricsURL string
	// ReadyTimeout is how long to wait for a server that says it is still loading. The default is 2 minutes.
	ReadyTimeout time.Duration
	// CountTokens, if set, counts the tokens in a text where the server reports no usage.
	CountTokens func(text string) int

	// Backend, if set, is called in place of HTTP.
	Backend Backend

	fromEnv bool
	shared  *budget.Ledger // the environment's budget
	runs    *atomic.Uint64 // counts the runs on an endpoint from Serve
}

func (Endpoint) target() {}

// byValue follows a pointer to an Endpoint, which is a Target too.
func byValue(target Target) Target {
	if p, ok := target.(*Endpoint); ok && p != nil {
		return *p
	}
	return target
}

// String describes the endpoint without its secrets.
func (e Endpoint) String() string {
	d := e.describe()
	return strings.TrimSpace(strings.Join([]string{d.API, d.URL, d.Model}, " "))
}

// GoString is [Endpoint.String], so that %#v shows no secrets either.
func (e Endpoint) GoString() string { return "perftest.Endpoint(" + e.String() + ")" }

func (e Endpoint) redactor() text.Redactor {
	u, _ := url.Parse(e.URL)
	return client.Redactor(u, e.APIKey, e.Header)
}

func (e Endpoint) describe() metrics.Target {
	safe := e.redactor().Safe
	d := metrics.Target{Model: safe(e.Model), API: e.API.String()}
	if measure.ValidPrice(e.Price) == nil {
		d.Price = e.Price
	}
	if e.Backend != nil {
		d.API = "backend"
	} else if u, err := e.parseURL(); err == nil {
		d.URL = safe(u.Scheme + "://" + u.Host + u.Path)
	}
	return d
}

// parseURL never quotes a bad URL: with its parts unknown, a key in it could not be hidden.
func (e Endpoint) parseURL() (*url.URL, error) {
	u, err := url.Parse(e.URL)
	switch {
	case e.URL == "":
		return nil, errors.New("Endpoint.URL is empty: give one such as http://localhost:8000, or use Serve or FromEnv")
	case !strings.Contains(e.URL, "://") || err == nil && u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("Endpoint.URL (PERFTEST_URL) has no usable scheme: start it with http:// or https://")
	case err != nil || u.Hostname() == "":
		return nil, errors.New("Endpoint.URL (PERFTEST_URL) is not a URL: give a scheme, a host and a numeric port, as in http://localhost:8000")
	}
	return u, nil
}

// live reports whether the endpoint is outside the test's control, so that results may not be cached.
func (e Endpoint) live() bool {
	u, err := e.parseURL()
	if e.fromEnv || err != nil {
		return e.fromEnv
	}
	addr, err := netip.ParseAddr(u.Hostname())
	return !strings.EqualFold(u.Hostname(), "localhost") && (err != nil || !addr.IsLoopback())
}

func (b Budget) ledger() *budget.Ledger {
	return &budget.Ledger{Name: "Endpoint.Budget", Limit: budget.Amount(b)}
}
