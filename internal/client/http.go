package client

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/perftest/spec"
)

// The two names of chat's length limit.
const (
	MaxTokens           = "max_tokens"
	MaxCompletionTokens = "max_completion_tokens"
)

// Config is a valid endpoint.
type Config struct {
	URL          *url.URL
	API          *stream.API
	Model, Key   string
	AzureVersion string
	Header       http.Header
	Extra        map[string]json.RawMessage
	LimitField   string // empty to find out
	NoStream     bool
	CacheControl bool
	HTTP         *http.Client // may be nil
	// Route, if set, is where a service's own API is below URL, and EncodeRoute makes its bodies.
	Route       *url.URL
	EncodeRoute func(spec.Call) ([]byte, error)
	// Redial allows a request to be sent again when its reused connection proves dead.
	Redial bool
}

// HTTP is the [Sender] for a server at a URL.
type HTTP struct {
	cfg    Config
	http   *http.Client
	conns  *connections // nil if the user's transport is of another type
	target string
	// headers holds the forms that a request's headers may take, and headerChoice the one in use.
	headers      []http.Header
	headerChoice atomic.Int32
	keyAccepted  atomic.Bool // some request with fewer key headers has succeeded

	resent  [resendCauses]atomic.Bool
	noReuse atomic.Bool // each connection is used once
	readers sync.Pool
}

// NewHTTP returns a sender for an endpoint. Close it after use.
func NewHTTP(cfg Config) *HTTP {
	c := &HTTP{cfg: cfg}
	c.http, c.conns = ownClient(cfg.HTTP)
	if c.conns != nil {
		c.conns.copySingleUse(c.http)
	}
	c.SetModel(cfg.Model)

	c.headers = headerChoices(cfg)
	return c
}

// SetModel names the model for later requests. Call it before any is sent.
func (c *HTTP) SetModel(model string) {
	c.cfg.Model = model
	c.target = c.operationURL(c.cfg.API, model, !c.cfg.NoStream)
	if c.cfg.Route != nil {
		c.target = c.join(c.givenPath()+c.cfg.Route.EscapedPath(), c.cfg.Route.RawQuery)
	}
}

// Close closes every connection that the client opened.
func (c *HTTP) Close() { c.conns.close() }

// Encode implements [Sender].
func (c *HTTP) Encode(r *Request) (b Body, err error) {
	if err := CheckHeader("Request.Header", r.Header); err != nil {
		return b, err
	}
	if c.cfg.Route != nil {
		b = Body{request: r.forUser(c.cfg.Model), url: c.target}
		if b.JSON, err = c.cfg.EncodeRoute(b.request.call(func(spec.Token) {})); err != nil {
			return b, fmt.Errorf("Route.Encode: %w", err)
		}
		return b, CheckHeader("Call.Header", b.request.Header)
	}
	b = Body{InputOnly: c.cfg.API.InputOnly, request: r, url: c.target, renamedLimit: c.ResentFor(RefusedLimit)}
	o := stream.Options{Model: r.model(c.cfg.Model), Stream: !c.cfg.NoStream, LimitField: c.cfg.LimitField, Extra: c.cfg.Extra}
	if o.Model != c.cfg.Model {
		b.url = c.operationURL(c.cfg.API, o.Model, o.Stream)
	}
	if b.renamedLimit {
		o.LimitField = MaxCompletionTokens
	}
	if c.cfg.CacheControl {
		o.Cache = stream.CacheSystem
		if r.Turns > 1 {
			o.Cache = stream.CacheHistory
		}
	}
	b.JSON, err = stream.Encode(c.cfg.API, &r.Chat, o)
	return b, err
}
