// Package stream encodes requests and reads replies for the LLM APIs, each of which has one file.
// It does no I/O and has no clock: the caller supplies bytes and their arrival times.
package stream

import (
	"net/http"
	"regexp"
)

// APIs lists the built-in APIs in the order of perftest's constants.
var APIs = []*API{Chat, Completions, Responses, Messages, Gemini, Embeddings}

// An API holds everything that differs between wire protocols, so that no other code tests for a particular one.
type API struct {
	Name string
	// Path is the operation's path below a base such as /v1. It may hold {model}, and end in a query.
	// StreamPath, if set, takes its place for a streamed reply.
	Path, StreamPath string
	// Version is added to a base that Versioned does not match. Unset, they are OpenAI's. See [API.Base].
	Version   string
	Versioned *regexp.Regexp
	// KeyHeaders name the headers that carry the key, the preferred one first. Header holds any others that every request needs.
	KeyHeaders []string
	Header     http.Header
	Azure      AzureRoute
	// CacheMarks says that servers cache only what a request marks. See [Options.Cache].
	CacheMarks bool
	// InputOnly says that replies have no tokens, so a length limit means nothing.
	InputOnly bool
	// TwoLimitNames says that servers disagree on the name of the length limit. See [Options.LimitField].
	TwoLimitNames bool

	// limitPaths say where a request's body may have its length limit. usageOnRequest says that a stream has usage only if asked.
	limitPaths     []string
	usageOnRequest bool

	encode func(*draft) error
	// event reads one streamed event, and plain a whole body. Both depend on nothing but
	// their arguments, which is what lets a template stand in for them.
	event func(name string, data []byte) event
	plain func(data []byte) event
	// endsAtDone says that "[DONE]" ends a reply. Gateways add it to other APIs too, where it proves nothing.
	endsAtDone bool
	// framing, if set, chooses the framing from the Content-Type. Otherwise the body's first byte decides.
	framing func(contentType string) (framing, error)
	// own says that event is a user's function. endsAtEOF says that a stream needs no finish.
	own, endsAtEOF bool
	// newFilter, if set, makes a function that appends to kept what plain needs of the next bytes of a body.
	newFilter func() func(kept, next []byte) []byte
}

// An AzureRoute says where Azure OpenAI serves an API.
type AzureRoute int

// The routes.
const (
	NotOnAzure      AzureRoute = iota
	AzureDeployment            // under /openai/deployments/MODEL
	AzureDirect                // under /openai
)

var bearer = []string{"Authorization"}
