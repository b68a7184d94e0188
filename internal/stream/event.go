package stream

import (
	"bytes"
	"encoding/json"
)

// A channel is a kind of output.
type channel uint8

const (
	answer channel = iota
	tool
	reasoning
	summary // a digest of reasoning that is not itself sent
	channels
)

type piece struct {
	channel channel
	text    string
}

type pieces []piece

func (ps *pieces) add(c channel, text string) {
	if text != "" {
		*ps = append(*ps, piece{c, text})
	}
}

// call adds a tool call or a part of one. Its name alone is output, though not kept as text.
func (ps *pieces) call(name string, arguments any) {
	text, isText := arguments.(string)
	if !isText && arguments != nil {
		encoded, _ := json.Marshal(arguments) // cannot fail: it was decoded from JSON
		text = string(encoded)
	}
	// The empty piece also keeps re-encoded arguments, which are not in the event as a string, out of templates.
	if name != "" || !isText && text != "" {
		*ps = append(*ps, piece{channel: tool})
	}
	ps.add(tool, text)
}

// An event is what one streamed event or one plain body means, whatever the API.
type event struct {
	tokens  pieces // new output
	whole   pieces // the finished output, which may repeat earlier tokens
	finish  bool
	end     bool
	unknown bool // well formed, of a type that the API may have gained
	// vectors counts the embeddings in a body, and dimensions is the length of each.
	vectors, dimensions int
	// blank says that it has the form of a token event, but no text.
	blank bool
	// thinks says that a block of reasoning begins, which may never get any text.
	thinks bool
	// unknownFinish is a finish reason that is known neither as good nor as bad.
	unknownFinish string
	// incomplete says that the server ended the reply early, and did not say why.
	incomplete bool
	counts     counts
	timings    Timings
	err        *Error
}

// fail keeps the first failure, so callers look for the most telling one first.
func (e *event) fail(kind Kind, message string) {
	if e.err == nil {
		e.err = &Error{kind, message}
	}
}

// foreign fails an event that is not the API's. It may hold a prompt or a reply, so only its shape is told.
func (e *event) foreign(api string, data []byte) {
	e.fail(Malformed, "not a reply of the "+api+" API (check the URL and the API): "+shapeOf(data))
}

// report fails the event if raw, the value of an "error" key, is one.
func (e *event) report(raw json.RawMessage) {
	if isError(raw) {
		e.fail(InStream, ErrorMessage(raw))
	}
}

// decode reads data into v, which embeds env, and reports whether v can be used.
func (e *event) decode(api string, data []byte, v any, env *envelope) bool {
	if err := json.Unmarshal(data, v); err != nil {
		if holdsError(data) {
			e.fail(InStream, ErrorMessage(data))
		}
		e.foreign(api, data)
		return false
	}
	if env.failed() {
		e.fail(InStream, ErrorMessage(data))
	}
	return true
}

func isKeepAlive(name string) bool {
	switch name {
	case "ping", "keepalive", "keep-alive", "keep_alive", "heartbeat":
		return true
	}
	return false
}

// decodeEvent reads any streamed event with encoding/json.
func decodeEvent(api *API, name string, data []byte) (e event) {
	data = bytes.TrimSpace(data)
	switch {
	case name == "error" && len(data) == 0:
		e.fail(InStream, "an error event with no message")
	case name == "error":
		e.fail(InStream, ErrorMessage(data))
	case len(data) == 0:
	case string(data) == "[DONE]":
		e.end = api.endsAtDone
	case isKeepAlive(name) && !holdsError(data):
	default:
		return api.event(name, data)
	}
	return e
}
