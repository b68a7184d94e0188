package client

import (
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	openai "github.com/sashabaranov/go-openai"

	"github.com/streamslo/streamslo/internal/stream"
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
	HTTP         *http.Client // may be nil
	// Redial allows a request to be sent again when its reused connection proves dead.
	Redial bool
}

// HTTP is the [Sender] for a server at a URL.
type HTTP struct {
	cfg    Config
	http   *http.Client
	conns  *connections // nil if the user's transport is of another type
	target string
	header http.Header

	renamedLimit atomic.Bool // the server refused max_tokens by name
	noReuse      atomic.Bool // each connection is used once
	readers      sync.Pool
}

// NewHTTP returns a sender for an endpoint. Close it after use.
func NewHTTP(cfg Config) *HTTP {
	c := &HTTP{cfg: cfg}
	c.http, c.conns = ownClient(cfg.HTTP)
	if c.conns != nil {
		c.conns.copySingleUse(c.http)
	}
	c.SetModel(cfg.Model)

	c.header = cfg.API.Header(cfg.Key)
	if cfg.AzureVersion != "" && cfg.Key != "" {
		c.header = http.Header{"Api-Key": {cfg.Key}}
	}
	c.header.Set("Content-Type", "application/json")
	c.header.Set("User-Agent", "streamslo")
	for name, values := range cfg.Header {
		c.header[http.CanonicalHeaderKey(name)] = values
	}
	return c
}

// SetModel names the model for later requests. Call it before any is sent.
func (c *HTTP) SetModel(model string) {
	c.cfg.Model = model
	c.target = c.resolve(c.cfg.API.Path)
}

// Close closes every connection that the client opened.
func (c *HTTP) Close() { c.conns.close() }

var versionSegment = regexp.MustCompile(`/v\d+[a-z0-9]*(/|$)`)

// withoutOperation drops the path of any API's operation from the end of path.
func withoutOperation(path string) string {
	shortest := path
	for _, api := range stream.APIs {
		if base := strings.TrimSuffix(path, api.Path); len(base) < len(shortest) {
			shortest = base
		}
	}
	return shortest
}

// resolve gives the URL of an operation, from a server's root, its API base, or an operation's own URL.
func (c *HTTP) resolve(op string) string {
	u := *c.cfg.URL
	given := strings.TrimRight(u.Path, "/")
	base := withoutOperation(given)
	switch {
	case c.cfg.AzureVersion != "":
		query := u.Query()
		query.Set("api-version", c.cfg.AzureVersion)
		u.RawQuery = query.Encode()
		if !strings.Contains(base+"/", "/openai/") {
			base += "/openai"
		}
		if strings.HasSuffix(base, "/openai") && c.cfg.API.Azure == stream.AzureDeployment {
			base += "/deployments/" + c.cfg.Model
		}
	case base == given && !versionSegment.MatchString(base):
		base += "/v1"
	}
	u.Path, u.RawPath, u.Fragment = base+op, "", ""
	return u.String()
}

// Encode implements [Sender].
func (c *HTTP) Encode(chat *openai.ChatCompletionRequest) (Body, error) {
	b := Body{chat: chat, renamedLimit: c.renamedLimit.Load()}
	o := stream.Options{Model: c.cfg.Model, Stream: !c.cfg.NoStream, LimitField: c.cfg.LimitField, Extra: c.cfg.Extra}
	if b.renamedLimit {
		o.LimitField = MaxCompletionTokens
	}
	var err error
	b.JSON, err = stream.Encode(c.cfg.API, chat, o)
	return b, err
}

// RenamedLimit reports whether the server made the client change the name of the length limit.
func (c *HTTP) RenamedLimit() bool { return c.renamedLimit.Load() }
