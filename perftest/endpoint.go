package perftest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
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

var headerName = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")

func fitsHeader(value string) bool {
	return !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
}

func (e Endpoint) validate() error {
	if err := measure.ValidPrice(e.Price); err != nil {
		return err
	}
	if err := budget.Validate("Endpoint.Budget", budget.Amount(e.Budget), e.Price); err != nil {
		return err
	}
	if e.shared != nil {
		if err := budget.Validate("the environment's budget", e.shared.Limit, e.Price); err != nil {
			return err
		}
	}
	if e.Backend != nil {
		if len(e.Body) > 0 || len(e.Header) > 0 || e.MetricsURL != "" {
			return errors.New("Endpoint.Body, Header and MetricsURL are for HTTP: remove them, or Endpoint.Backend")
		}
		return nil
	}
	if _, err := e.parseURL(); err != nil {
		return err
	}
	switch {
	case e.API < Chat || e.API > Messages:
		return fmt.Errorf("Endpoint.API is %d: use Chat, Completions, Responses or Messages", e.API)
	case !slices.Contains([]string{"", client.MaxTokens, client.MaxCompletionTokens}, e.LimitField):
		return fmt.Errorf("Endpoint.LimitField (PERFTEST_LIMIT_FIELD) is %q: give %q or %q", e.LimitField, client.MaxTokens, client.MaxCompletionTokens)
	case e.ReadyTimeout < 0:
		return fmt.Errorf("Endpoint.ReadyTimeout is %v: give a time above 0, or 0 for %v", e.ReadyTimeout, defaultReadyTimeout)
	case !fitsHeader(e.APIKey):
		return errors.New("Endpoint.APIKey (PERFTEST_API_KEY) has a line break or other control character: remove it")
	case e.AzureAPIVersion != "" && e.API == Messages:
		return errors.New("Endpoint.AzureAPIVersion is for OpenAI's APIs: remove it, or change Endpoint.API")
	case e.AzureAPIVersion != "" && e.Model == "":
		return errors.New("Endpoint.Model (PERFTEST_MODEL) is empty: on Azure, give the deployment's name")
	}
	for name, values := range e.Header {
		if !headerName.MatchString(name) {
			return errors.New("Endpoint.Header has a name that is not valid: use letters, digits and hyphens")
		}
		if !fitsHeader(strings.Join(values, "")) {
			return fmt.Errorf("Endpoint.Header %s has a line break or other control character: remove it", name)
		}
	}
	_, err := e.extraFields()
	return err
}

// ownFields decide what is measured and what it may cost, so Body cannot change them.
var ownFields = map[string]string{
	"model": "set Endpoint.Model", "stream": "set Endpoint.NoStream", "n": "send more requests", "best_of": "send more requests",
	"messages": "use the workload", "prompt": "use the workload", "input": "use the workload",
	"max_tokens": limitRemedy, "max_completion_tokens": limitRemedy, "max_output_tokens": limitRemedy, "n_predict": limitRemedy,
}

const limitRemedy = "set the limit in the workload, and its name with Endpoint.LimitField"

func (e Endpoint) extraFields() (map[string]json.RawMessage, error) {
	fields := map[string]json.RawMessage{}
	for _, name := range slices.Sorted(maps.Keys(e.Body)) {
		if remedy, own := ownFields[name]; own {
			return nil, fmt.Errorf("Endpoint.Body (PERFTEST_BODY) may not set %q: %s", name, remedy)
		}
		var err error
		if fields[name], err = json.Marshal(e.Body[name]); err != nil {
			return nil, fmt.Errorf("Endpoint.Body field %q is not JSON (%w): give a string, number, bool, slice or map", name, err)
		}
	}
	return fields, nil
}
