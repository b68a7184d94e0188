// Package client sends one request over HTTP and times its reply.
package client

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	openai "github.com/sashabaranov/go-openai"

	"github.com/streamslo/streamslo/internal/stream"
	"github.com/streamslo/streamslo/internal/text"
)

// The two names of chat's length limit.
const (
	MaxTokens           = "max_tokens"
	MaxCompletionTokens = "max_completion_tokens"
)

// Config is a valid endpoint.
type Config struct {
	URL          *url.URL
	API          stream.API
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

// A Client talks to one endpoint. It is safe for concurrent use, except for SetModel.
type Client struct {
	cfg    Config
	http   *http.Client
	conns  *connections // nil if the user's transport is of another type
	target string
	header http.Header
	// Redactor hides this endpoint's secrets.
	Redactor text.Redactor

	otherLimit atomic.Bool // the server refused max_tokens by name
	noReuse    atomic.Bool // each connection is used once
	readers    sync.Pool
}

// New returns a client. Close it after use.
func New(cfg Config) *Client {
	c := &Client{cfg: cfg, Redactor: Redactor(cfg.URL, cfg.Key, cfg.Header)}
	c.http, c.conns = ownClient(cfg.HTTP)
	if c.conns != nil {
		c.conns.copySingleUse(c.http)
	}
	c.SetModel(cfg.Model)

	c.header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"streamslo"}}
	if cfg.API == stream.Messages {
		c.header.Set("Anthropic-Version", "2023-06-01")
	}
	switch {
	case cfg.Key == "":
	case cfg.AzureVersion != "":
		c.header.Set("Api-Key", cfg.Key)
	case cfg.API == stream.Messages:
		// Anthropic reads the first. vLLM and many gateways read only the second.
		c.header.Set("X-Api-Key", cfg.Key)
		c.header.Set("Authorization", "Bearer "+cfg.Key)
	default:
		c.header.Set("Authorization", "Bearer "+cfg.Key)
	}
	for name, values := range cfg.Header {
		c.header[http.CanonicalHeaderKey(name)] = values
	}
	return c
}

// SetModel names the model for later requests.
func (c *Client) SetModel(model string) {
	c.cfg.Model = model
	c.target = c.resolve(c.cfg.API.Path())
}

// Close closes every connection that the client opened.
func (c *Client) Close() { c.conns.close() }

var (
	versionSegment = regexp.MustCompile(`/v\d+[a-z0-9]*(/|$)`)
	operation      = regexp.MustCompile(`(/chat/completions|/completions|/responses|/messages)?/*$`)
)

// resolve gives the URL of an operation, from a server's root, its API base, or an operation's own URL.
func (c *Client) resolve(op string) string {
	u := *c.cfg.URL
	given := strings.TrimRight(u.Path, "/")
	base := operation.ReplaceAllString(given, "")
	switch {
	case c.cfg.AzureVersion != "":
		query := u.Query()
		query.Set("api-version", c.cfg.AzureVersion)
		u.RawQuery = query.Encode()
		if !strings.Contains(base+"/", "/openai/") {
			base += "/openai"
		}
		if strings.HasSuffix(base, "/openai") && c.cfg.API != stream.Responses {
			base += "/deployments/" + c.cfg.Model
		}
	case base == given && !versionSegment.MatchString(base):
		base += "/v1"
	}
	u.Path, u.RawPath, u.Fragment = base+op, "", ""
	return u.String()
}

// Redactor hides a key, and whatever in a URL or in headers may be one.
func Redactor(u *url.URL, key string, header http.Header) text.Redactor {
	secrets := []string{key}
	maybe := func(name, value string) {
		if len(value) >= 16 || secretName.MatchString(name) {
			_, token, _ := strings.Cut(value, " ") // after "Bearer"
			secrets = append(secrets, value, token)
		}
	}
	if u != nil {
		if password, ok := u.User.Password(); ok || u.User.Username() != "" {
			secrets = append(secrets, cmp.Or(password, u.User.Username()), base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
			maybe("", u.User.Username())
		}
		for pair := range strings.SplitSeq(u.RawQuery, "&") {
			name, raw, named := strings.Cut(pair, "=")
			if !named {
				raw = name
			}
			if value, _ := url.QueryUnescape(raw); name != "api-version" {
				secrets = append(secrets, raw, value)
			}
		}
		for segment := range strings.SplitSeq(u.Path, "/") {
			if keyLike.MatchString(segment) {
				secrets = append(secrets, segment)
			}
		}
	}
	for name, values := range header {
		for _, value := range values {
			maybe(name, value)
		}
	}
	return text.NewRedactor(secrets...)
}

var (
	secretName = regexp.MustCompile(`(?i)auth|key|token|secret|cookie|pass|sig|cred`)
	keyLike    = regexp.MustCompile(`^sk[-_].{6}|\w{24}|[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`)
)

// A Body is an encoded request.
type Body struct {
	JSON       []byte
	chat       *openai.ChatCompletionRequest
	otherLimit bool
}

// Encode prepares a request. The Body keeps chat, which must not change.
func (c *Client) Encode(chat *openai.ChatCompletionRequest) (Body, error) {
	b := Body{chat: chat, otherLimit: c.otherLimit.Load()}
	o := stream.Options{Model: c.cfg.Model, Stream: !c.cfg.NoStream, LimitField: c.cfg.LimitField, Extra: c.cfg.Extra}
	if b.otherLimit {
		o.LimitField = MaxCompletionTokens
	}
	var err error
	b.JSON, err = stream.Encode(c.cfg.API, chat, o)
	return b, err
}

// SwitchedLimit reports whether the server made the client change the name of the length limit.
func (c *Client) SwitchedLimit() bool { return c.otherLimit.Load() }
