package client

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/streamslo/streamslo/perftest/spec"
)

// headerChoices returns the headers of every request. If the key goes in several, the forms with one alone follow.
func headerChoices(cfg Config) []http.Header {
	own := http.Header{}
	for name, values := range cfg.Header {
		own[http.CanonicalHeaderKey(name)] = values
	}
	names := cfg.API.KeyHeaders
	if cfg.AzureVersion != "" {
		names = []string{azureKeyHeader}
	}
	with := func(names ...string) http.Header {
		h := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"streamslo"}}
		maps.Copy(h, cfg.API.Header)
		for _, name := range names {
			setKey(h, name, cfg.Key)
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

const azureKeyHeader = "Api-Key"

func setKey(h http.Header, name, key string) {
	h.Set(name, key)
	if name == "Authorization" {
		h.Set(name, "Bearer "+key)
	}
}

// tooManyKeys matches a complaint that a request had more than one credential. One about a wrong key must not match.
var tooManyKeys = regexp.MustCompile(`(?i)\b(both|multiple|(only|exactly|more than) one)\b.*(auth|key|credential)|(auth|key|credential).*\bnot both\b`)

// refusedHeaders reports whether the server turned down this choice of headers, and the next one should be tried.
func (c *HTTP) refusedHeaders(choice int32, e *spec.StatusError) bool {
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

var headerName = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")

// FitsHeader reports whether a value can be sent in a header.
func FitsHeader(value string) bool {
	return !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
}

// CheckHeader reports a header that cannot be sent, without quoting a value. field is the setting that holds it.
func CheckHeader(field string, h http.Header) error {
	for name, values := range h {
		if !headerName.MatchString(name) {
			return fmt.Errorf("%s has a name that is not valid: use letters, digits and hyphens", field)
		}
		if !FitsHeader(strings.Join(values, "")) {
			return fmt.Errorf("%s %s has a line break or other control character: remove it", field, name)
		}
	}
	return nil
}
