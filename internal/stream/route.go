package stream

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime"
	"strings"
	"time"

	"github.com/streamslo/streamslo/perftest/spec"
)

// NewRoute returns the API of a service whose replies decode reads. With no decode they are plain text.
func NewRoute(decode func(name string, data []byte) (spec.Event, error), endsAtEOF bool) *API {
	api := &API{Name: "route", KeyHeaders: bearer, own: true, endsAtEOF: endsAtEOF || decode == nil, framing: routeFraming}
	if decode == nil {
		api.framing = textFraming
		decode = func(_ string, data []byte) (spec.Event, error) { return spec.Event{Text: string(data)}, nil }
	}
	api.event = func(name string, data []byte) (e event) {
		got, err := decode(name, bytes.Clone(data)) // the user may keep it
		if err != nil {
			e.fail(InStream, "Route.Decode: "+err.Error())
			return e
		}
		if got.Reasoning {
			e.tokens.add(reasoning, got.Text)
		} else {
			e.tokens.add(answer, got.Text)
		}
		e.finish, e.counts.Input, e.counts.Output = got.Done, e.count(float64(got.InputTokens)), e.count(float64(got.OutputTokens))
		return e
	}
	api.plain = func(data []byte) (e event) {
		if !json.Valid(data) {
			e.foreign("route", data)
			return e
		}
		e = api.event("", data)
		e.whole, e.tokens = e.tokens, nil
		return e
	}
	return api
}

func routeFraming(contentType string) (framing, error) {
	switch media, _, _ := mime.ParseMediaType(contentType); {
	case media == "text/event-stream":
		return events, nil
	case strings.Contains(media, "ndjson") || strings.Contains(media, "jsonl") || media == "application/stream+json":
		return jsonLines, nil
	}
	return undecided, nil
}

// textFraming refuses what is plainly not text: its envelope would pass for tokens.
func textFraming(contentType string) (framing, error) {
	if media, _, _ := mime.ParseMediaType(contentType); media == "text/event-stream" || media == "text/html" || strings.Contains(media, "json") {
		return rawText, fmt.Errorf("the reply is %s, and a Route with no Decode reads plain text: set Route.Decode, or check Route.Path", media)
	}
	return rawText, nil
}

// readOwnEvent hands an event to a user's decoder. No template stands in for it, as it may look at anything.
func (p *Parser) readOwnEvent(name, data []byte) {
	var e event
	switch blank := p.framing != rawText && len(bytes.TrimSpace(data)) == 0; {
	case string(name) == "error":
		e = decodeEvent(p.api, "error", data)
	case isKeepAlive(string(name)) || blank && len(name) == 0 && (len(data) == 0 || p.framing == jsonLines):
		return
	case p.finished && string(data) == "[DONE]":
		e.end = true
	default:
		e = p.api.event(string(name), data)
	}
	for _, t := range e.tokens {
		p.take(t.channel, []byte(t.text), p.at, p.opts.KeepText)
	}
	p.apply(&e)
}

// splitLines turns what looked like one JSON body into NDJSON, once a whole first line has more after it.
// Services often send that as application/json, or with no type.
func (p *Parser) splitLines() {
	if p.firstLineEnd == 0 {
		p.firstLineEnd, p.firstLineAt = bytes.IndexByte(p.plain, '\n')+1, p.at
		if p.firstLineEnd > 0 && !json.Valid(p.plain[:p.firstLineEnd]) {
			p.firstLineEnd = -1
		}
	}
	if p.firstLineEnd <= 0 || len(bytes.TrimSpace(p.plain[p.firstLineEnd:])) == 0 {
		return
	}
	now := p.at
	p.framing, p.at = jsonLines, p.firstLineAt
	p.frame(p.plain[:p.firstLineEnd])
	if p.state != Failed {
		p.at = now
		p.frame(p.plain[p.firstLineEnd:])
	}
	p.plain = p.plain[:0]
}

// EOF notes when the body ended cleanly, which for some routes is when the reply finished.
func (p *Parser) EOF(at time.Duration) { p.eof = at }
