// Package stream encodes requests and reads replies for the LLM APIs, each of which has one file.
// It does no I/O and has no clock: the caller supplies bytes and their arrival times.
package stream

import "net/http"

// APIs lists the built-in APIs in the order of perftest's constants.
var APIs = []*API{Chat, Completions, Responses, Messages}

// An API holds everything that differs between wire protocols, so that no other code tests for a particular one.
type API struct {
	Name string
	// Path is the operation's path below a base such as /v1.
	Path string
	// Header returns the headers that every request needs. key may be empty.
	Header func(key string) http.Header
	Azure  AzureRoute
	// TwoLimitNames says that servers disagree on the name of the length limit. See [Options.LimitField].
	TwoLimitNames bool

	encode func(*draft) error
	// event reads one streamed event, and plain a whole body. Both depend on nothing but
	// their arguments, which is what lets a template stand in for them.
	event func(name string, data []byte) event
	plain func(data []byte) event
	// endsAtDone says that "[DONE]" ends a reply. Gateways add it to other APIs too, where it proves nothing.
	endsAtDone bool
	// framing, if set, chooses the framing from the Content-Type. Otherwise the body's first byte decides.
	framing func(contentType string) framing
}

// An AzureRoute says where Azure OpenAI serves an API.
type AzureRoute int

// The routes.
const (
	NotOnAzure      AzureRoute = iota
	AzureDeployment            // under /openai/deployments/MODEL
	AzureDirect                // under /openai
)

func bearer(key string) http.Header {
	if key == "" {
		return http.Header{}
	}
	return http.Header{"Authorization": {"Bearer " + key}}
}
