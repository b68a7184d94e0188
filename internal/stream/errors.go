package stream

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// An envelope holds the keys that mark an error in every API.
type envelope struct {
	Type   string          `json:"type"`
	Object string          `json:"object"`
	Error  json.RawMessage `json:"error"`
}

func (v envelope) failed() bool {
	return isError(v.Error) || v.Object == "error" || v.Type == "error" || v.Type == "response.error"
}

// isError reports whether the value of an "error" key is more than a placeholder.
func isError(raw json.RawMessage) bool {
	switch string(raw) {
	case "", "null", "false", `""`:
		return false
	}
	return true
}

// holdsError reports whether data, of any shape, is an error or a list with one.
func holdsError(data []byte) bool {
	// Decoding goes on past a field of the wrong type, and what it did fill in is enough.
	list := make([]envelope, 1)
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) {
		_ = json.Unmarshal(data, &list)
	} else {
		_ = json.Unmarshal(data, &list[0])
	}
	return slices.ContainsFunc(list, envelope.failed)
}

// ErrorMessage returns the server's message from an error body: nested, flat, in an array or
// under "detail". A body with none of those, such as plain text or HTML, is returned as it is.
func ErrorMessage(body []byte) string {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte(bom)))
	var v any
	if json.Unmarshal(body, &v) == nil {
		if m := messageIn(v); m != "" {
			return m
		}
	}
	return string(body)
}

func messageIn(v any) string {
	switch v := v.(type) {
	case string:
		return strings.TrimSpace(v)
	case []any:
		var all []string
		for _, item := range v {
			if m := messageIn(item); m != "" {
				all = append(all, m)
			}
		}
		return strings.Join(all, "; ")
	case map[string]any:
		keys := []string{"error", "message", "detail", "msg", "errors"}
		if _, flat := v["error"].(string); flat { // beside a message it is only a title: "Bad Request"
			keys = []string{"message", "detail", "error"}
		}
		for _, key := range keys {
			if m := messageIn(v[key]); m != "" {
				return fieldIn(v) + m + causeIn(v)
			}
		}
	}
	return ""
}

// causeIn returns the provider's own error, which OpenRouter puts beside a message that says only that there was one.
func causeIn(v map[string]any) string {
	metadata, _ := v["metadata"].(map[string]any)
	cause := messageIn(metadata["raw"])
	if cause == "" {
		return ""
	}
	return ": " + ErrorMessage([]byte(cause)) // it may be JSON in a string
}

// fieldIn names the field of a FastAPI validation error, whose message does not.
func fieldIn(v map[string]any) string {
	if loc, _ := v["loc"].([]any); len(loc) > 0 {
		if name, ok := loc[len(loc)-1].(string); ok {
			return name + ": "
		}
	}
	return ""
}

var (
	htmlTitle  = regexp.MustCompile(`(?is)^\s*<(?:!doctype|html|head|body)(?:.*?<title[^>]*>([^<]{1,100})</title>)?`)
	identifier = regexp.MustCompile(`^[a-zA-Z_][\w.]{0,39}$`)
)

// shapeOf describes data without quoting any of its text.
func shapeOf(data []byte) string {
	var object map[string]json.RawMessage
	var kind envelope
	switch page := htmlTitle.FindSubmatch(data); {
	case page != nil && len(page[1]) > 0:
		return fmt.Sprintf("an HTML page with the title %q", bytes.TrimSpace(page[1]))
	case page != nil:
		return "an HTML page"
	case !json.Valid(data):
		return fmt.Sprintf("%d bytes that are not valid JSON", len(data))
	case json.Unmarshal(data, &object) != nil || len(object) == 0:
		return "JSON with no keys"
	}
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(object)), func(key string) bool { return !identifier.MatchString(key) })
	shape := "JSON with the keys " + strings.Join(keys[:min(len(keys), 12)], ", ")
	_ = json.Unmarshal(data, &kind)
	if identifier.MatchString(cmp.Or(kind.Type, kind.Object)) {
		shape += ", of type " + cmp.Or(kind.Type, kind.Object)
	}
	return shape
}
