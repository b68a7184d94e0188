package client

import (
	"encoding/json"
	"net/http"
	"net/url"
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
	CacheControl bool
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
	c.target = c.resolve(c.cfg.API.Operation(model, !c.cfg.NoStream))
}

// Close closes every connection that the client opened.
func (c *HTTP) Close() { c.conns.close() }

// Encode implements [Sender].
func (c *HTTP) Encode(chat *openai.ChatCompletionRequest, inConversation bool) (Body, error) {
	b := Body{InputOnly: c.cfg.API.InputOnly, chat: chat, inConversation: inConversation, renamedLimit: c.ResentFor(RefusedLimit)}
	o := stream.Options{Model: c.cfg.Model, Stream: !c.cfg.NoStream, LimitField: c.cfg.LimitField, Extra: c.cfg.Extra}
	if b.renamedLimit {
		o.LimitField = MaxCompletionTokens
	}
	if c.cfg.CacheControl {
		if o.Cache = stream.CacheSystem; inConversation {
			o.Cache = stream.CacheHistory
		}
	}
	var err error
	b.JSON, err = stream.Encode(c.cfg.API, chat, o)
	return b, err
}
