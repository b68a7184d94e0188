package gate

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/scene"
	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Endpoint has the fields of perftest.Endpoint, which documents them.
type Endpoint struct {
	URL, Model, APIKey string
	API                int // an index of stream.APIs
	Client             *http.Client
	Price              metrics.Price
	Budget             budget.Amount
	Header             http.Header
	Body               map[string]any
	LimitField         string
	NoStream           bool
	CacheControl       bool
	AzureAPIVersion    string
	MetricsURL         string
	ReadyTimeout       time.Duration
	CountTokens        func(string) int
	Backend            client.GenerateFunc
	Live               bool
	Route              *Route
	Upstreams          []Endpoint
	Origin
}

// Route has the fields of perftest.Route, which documents them.
type Route struct {
	Path      string
	Encode    func(*client.Request) ([]byte, error)
	Decode    stream.DecodeFunc
	EndsAtEOF bool
}

// An Origin is what this library, and not its user, knows of an endpoint.
type Origin struct {
	FromEnv bool
	// EnvBudget is the process's budget, if the endpoint is under it.
	EnvBudget *budget.Ledger
	// ServedRuns counts the runs on an endpoint that the test serves itself. It is nil for any other.
	ServedRuns *atomic.Uint64
	// Scene is shared with the other endpoints that the test serves, and IsMock says that this one's handler is the mock.
	Scene  *scene.Scene
	IsMock bool
	// Meter is set on the endpoint of a meter.
	Meter *Meter
}

// APIName is the name of the API at an index of stream.APIs.
func APIName(index int) string {
	if index < 0 || index >= len(stream.APIs) {
		return fmt.Sprintf("API(%d)", index)
	}
	return stream.APIs[index].Name
}

// inputOnly reports whether a valid endpoint's replies have no tokens.
func (e *Endpoint) inputOnly() bool {
	return e.Backend == nil && e.Route == nil && stream.APIs[e.API].InputOnly
}

// apiChoices lists the APIs for a message.
func apiChoices(spell func(string) string) string {
	var names []string
	for _, api := range stream.APIs {
		names = append(names, spell(api.Name))
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}

func (e *Endpoint) redactor() *client.Secrets {
	s := &client.Secrets{Model: e.Model}
	e.addSecrets(s)
	for _, u := range e.upstreams() {
		if u.Meter != nil {
			u.Meter.conn.endpoint.addSecrets(s)
		}
	}
	return s
}

func (e *Endpoint) addSecrets(s *client.Secrets) {
	if e.Route != nil {
		s.AddURL(e.Route.Path)
	}
	s.HideKey(e.APIKey)
	s.AddURL(e.URL)
	s.AddURL(e.MetricsURL)
	s.AddHeader(e.Header)
	s.AddBody(e.Body)
}

// Describe returns what a Result keeps of the endpoint, with no secrets.
func (e *Endpoint) Describe() metrics.Target {
	safe := e.redactor().Safe
	d := metrics.Target{Model: safe(e.Model), API: APIName(e.API), Body: describeBody(e.Body, safe)}
	if measure.ValidPrice(e.Price) == nil && len(e.upstreams()) == 0 {
		d.Price = e.Price
	}
	if e.Backend != nil {
		d.API = "backend"
	} else if u, err := e.ParseURL(); err == nil {
		if e.Route != nil {
			path, _, _ := strings.Cut(e.Route.Path, "?")
			d.API, u.Path = "route", strings.TrimRight(u.Path, "/")+path
		}
		d.URL = safe(u.Scheme + "://" + u.Host + u.Path)
	}
	return d
}

// describeBody tells bodies apart without keeping their text, which may be a prompt.
func describeBody(body map[string]any, safe func(string) string) string {
	var fields []string
	for _, name := range slices.Sorted(maps.Keys(body)) {
		encoded, _ := json.Marshal(body[name]) // one that does not encode is refused
		value := safe(string(encoded))
		if strings.Contains(value, `"`) || len(value) > 24 {
			value = fmt.Sprintf("#%08x", crc32.ChecksumIEEE([]byte(value)))
		}
		fields = append(fields, safe(name)+"="+value)
	}
	return strings.Join(fields, ", ")
}

// ParseURL never quotes a bad URL: with its parts unknown, a key in it could not be hidden.
func (e *Endpoint) ParseURL() (*url.URL, error) {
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
func (e *Endpoint) live() bool {
	u, err := e.ParseURL()
	if declared := e.FromEnv || e.Live || e.liveUpstream(); declared || err != nil {
		return declared
	}
	addr, err := netip.ParseAddr(u.Hostname())
	return !strings.EqualFold(u.Hostname(), "localhost") && (err != nil || !addr.IsLoopback())
}

// inMemory reports whether a valid endpoint can be reached with no real socket.
func (e *Endpoint) inMemory() bool {
	u, _ := e.ParseURL()
	return e.Backend != nil || u.Port() == "0" && e.Client != nil
}
