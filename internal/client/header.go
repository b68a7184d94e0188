package client

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// headerChoices returns the headers of every request. If the key goes in several, the forms with one alone follow.
func headerChoices(cfg Config) []http.Header {
	own := http.Header{}
	for name, values := range cfg.Header {
		own[http.CanonicalHeaderKey(name)] = values
	}
	names := cfg.API.KeyHeaders
	if cfg.AzureVersion != "" {
		names = []string{"Api-Key"}
	}
	with := func(names ...string) http.Header {
		h := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"streamslo"}}
		maps.Copy(h, cfg.API.Header)
		for _, name := range names {
			if h.Set(name, cfg.Key); name == "Authorization" {
				h.Set(name, "Bearer "+cfg.Key)
			}
		}
		maps.Copy(h, own)
		return h
	}
	switch i := slices.IndexFunc(names, func(name string) bool { return own.Get(name) != "" }); {
	case cfg.Key == "" || i >= 0 && strings.Contains(own.Get(names[i]), cfg.Key):
		return []http.Header{with()}
	case len(names) <= 1:
		return []http.Header{with(names...)}
	case i >= 0: // the user's may be for a gateway, with the key meant for the provider behind it
		return []http.Header{with(names...), with()}
	}
	choices := []http.Header{with(names...)}
	for _, name := range names {
		choices = append(choices, with(name))
	}
	return choices
}

// tooManyKeys matches a complaint that a request had more than one credential. One about a wrong key must not match.
var tooManyKeys = regexp.MustCompile(`(?i)\b(both|multiple|(only|exactly|more than) one)\b.*(auth|key|credential)|(auth|key|credential).*\bnot both\b`)

// refusedHeaders reports whether the server turned down this choice of headers, and the next one should be tried.
func (c *HTTP) refusedHeaders(choice int32, e *StatusError) bool {
	refused := e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden
	if choice == 0 {
		refused = (refused || e.Status == http.StatusBadRequest && strings.Contains(strings.ToLower(e.Message), "x-api-key")) && tooManyKeys.MatchString(e.Message)
	}
	if !refused || int(choice)+1 == len(c.headers) || choice > 0 && c.keyAccepted.Load() {
		return false
	}
	c.headerChoice.CompareAndSwap(choice, choice+1)
	return true
}
