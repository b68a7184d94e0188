package stream

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"
)

const (
	modelInPath = "{model}"
	version     = `/v\d+[a-z0-9]*`
)

var (
	// OpenAI's clients take a base with the version in it, and gateways add more after that: /v1beta/openai.
	hasVersion = regexp.MustCompile(version + `(/|$)`)
	// Other makers' clients add the version themselves, so an earlier one is a gateway's own: /v1/account/gateway/anthropic.
	endsInVersion = regexp.MustCompile(version + `$`)
)

// Base returns the path below which the operations lie, given a server's root or a base that has its version already.
func (a *API) Base(path string) string {
	if cmp.Or(a.Versioned, hasVersion).MatchString(path) {
		return path
	}
	return path + cmp.Or(a.Version, "/v1")
}

// NeedsModel reports whether the model is part of the URL.
func (a *API) NeedsModel() bool { return strings.Contains(a.Path, modelInPath) }

// Operation returns the escaped path below the base, and the query that goes with it.
func (a *API) Operation(model string, stream bool) (path, query string) {
	path = a.Path
	if stream {
		path = cmp.Or(a.StreamPath, path)
	}
	path, query, _ = strings.Cut(path, "?")
	return strings.Replace(path, modelInPath, EscapePath(BareModel(model)), 1), query
}

// CutOperation removes this API's operation, for any model, from the end of a path.
func (a *API) CutOperation(path string) (base string, found bool) {
	for _, operation := range []string{a.Path, a.StreamPath} {
		operation, _, _ = strings.Cut(operation, "?")
		before, after, hasModel := strings.Cut(operation, modelInPath)
		i := strings.LastIndex(path, before)
		if operation != "" && i >= 0 && (hasModel && strings.HasSuffix(path, after) || path[i:] == operation) {
			return path[:i], true
		}
	}
	return path, false
}

// BareModel returns a model's name without the "models/" that Google lists it with.
func BareModel(model string) string { return strings.TrimPrefix(model, "models/") }

// EscapePath escapes a path, and keeps its slashes.
func EscapePath(path string) string { return (&url.URL{Path: path}).EscapedPath() }
