package stream

import (
	"bytes"
	"encoding/json"
	"net/url"
	"regexp"
	"strings"
)

// A Relayed is a request that a service made itself, on its way to a model.
type Relayed struct {
	API    *API
	Model  string
	Stream bool
	// Limit is the most tokens that it asks for, over all its replies, or 0.
	Limit int
	Body  []byte
	// AddedUsage says that Body asks for a usage event that the service did not.
	AddedUsage bool
}

// APIAt returns the API whose operation a path ends in, or nil.
func APIAt(path string) (found *API) {
	shortest := path
	for _, api := range APIs {
		if base, _ := api.CutOperation(path); len(base) < len(shortest) {
			found, shortest = api, base
		}
	}
	return found
}

// Relay reads a request to this API, and makes sure that its reply will have usage. rename, if set, gives the model to send for the
// request's own, and extra is laid over the body. A body that is not a JSON object is left for the server to refuse.
func (a *API) Relay(path string, body []byte, rename func(model string) string, extra map[string]json.RawMessage) Relayed {
	r := Relayed{API: a, Body: body}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(body, &fields)
	_ = json.Unmarshal(fields["model"], &r.Model)
	r.Stream = string(fields["stream"]) == "true"
	if a.NeedsModel() {
		before, after, _ := strings.Cut(a.Path, modelInPath)
		name := path[strings.LastIndex(path, before)+len(before):]
		r.Model, _ = url.PathUnescape(name[:max(0, strings.LastIndexByte(name, ':'))])
		r.Stream = !strings.HasSuffix(path, after)
	}
	if fields == nil {
		return r
	}
	for _, path := range a.limitPaths {
		r.Limit = max(r.Limit, numberAt(fields, path))
	}
	r.Limit *= max(1, numberAt(fields, "n"))

	changed := len(extra) > 0
	if rename == nil {
		rename = func(model string) string { return model }
	}
	if model := rename(r.Model); model != r.Model {
		r.Model = model
		if !a.NeedsModel() {
			fields["model"], _ = json.Marshal(model)
			changed = true
		}
	}
	options := map[string]json.RawMessage{}
	if raw := fields["stream_options"]; raw != nil && string(raw) != "null" && json.Unmarshal(raw, &options) != nil {
		options = nil
	}
	if _, decided := extra["stream_options"]; a.usageOnRequest && r.Stream && options != nil && !decided && string(options["include_usage"]) != "true" {
		options["include_usage"] = json.RawMessage("true")
		fields["stream_options"], _ = json.Marshal(options)
		r.AddedUsage, changed = true, true
	}
	for name, value := range extra {
		fields[name] = value
		if string(value) == "null" {
			delete(fields, name)
		}
	}
	if changed {
		var out bytes.Buffer
		enc := json.NewEncoder(&out)
		enc.SetEscapeHTML(false)
		_ = enc.Encode(fields) // cannot fail: every value is valid JSON
		r.Body = out.Bytes()
	}
	return r
}

// numberAt returns the count at a path such as "a.b", or 0.
func numberAt(fields map[string]json.RawMessage, path string) int {
	name, rest, nested := strings.Cut(path, ".")
	if nested {
		var inner map[string]json.RawMessage
		_ = json.Unmarshal(fields[name], &inner)
		return numberAt(inner, rest)
	}
	var n float64
	_ = json.Unmarshal(fields[name], &n)
	return int(min(max(n, 0), MaxUsageTokens))
}

// A UsageFilter takes the event that holds only usage out of a stream. The zero value is ready.
type UsageFilter struct{ held, out []byte }

var noChoices = regexp.MustCompile(`"choices"\s*:\s*(\[\s*\]|null)`)

// Pass returns the whole events that b completes, but for that one. At the stream's end it returns any part of one too.
func (f *UsageFilter) Pass(b []byte, end bool) []byte {
	searched := max(0, len(f.held)-2)
	f.held, f.out = append(f.held, b...), f.out[:0]
	rest := f.held
	for n := eventEnd(rest, searched); n > 0; n = eventEnd(rest, 0) {
		if e := rest[:n]; !bytes.Contains(e, []byte(`_tokens"`)) || !noChoices.Match(e) || bytes.Contains(e, []byte(`"error"`)) {
			f.out = append(f.out, e...)
		}
		rest = rest[n:]
	}
	if end || len(rest) > MaxEventBytes {
		f.out, rest = append(f.out, rest...), nil
	}
	if len(rest) < len(f.held) {
		f.held = append(f.held[:0], rest...)
	}
	return f.out
}

// eventEnd returns the position after the first blank line at or past from, or 0.
func eventEnd(b []byte, from int) int {
	for {
		i := bytes.IndexByte(b[from:], '\n')
		from += i + 1
		if i < 0 {
			return 0
		}
		if rest := bytes.TrimPrefix(b[from:], []byte("\r")); len(rest) > 0 && rest[0] == '\n' {
			return len(b) - len(rest) + 1
		}
	}
}
