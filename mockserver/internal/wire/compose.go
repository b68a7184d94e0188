package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// Generate makes up the reply's content: a call of the tool, or text if tool is "".
// Arguments and structured output follow the request's schema, and are always complete.
func (r *Reply) Generate(req *Request, tool string) error {
	r.addReasoning()
	if tool == "" && req.format == nil {
		r.parts = append(r.parts, part{kind: textPart, from: r.Reasoning, to: r.Output, id: r.ID})
		return nil
	}
	tokens := r.Output - r.Reasoning
	text, err := r.makeJSON(req, tool, tokens)
	if err != nil {
		return err
	}
	if tool == "" {
		r.AtLimit = false // callers take an ending at the limit for broken JSON
	}
	text, ends := splitJSON(text, tokens)
	r.add(tool, text, ends)
	return nil
}

// A Call is a scripted tool call.
type Call struct{ Name, Arguments string }

// Say makes the reply consist of its reasoning, the text and the calls, as far as the request's limit allows.
// It sets Output and AtLimit.
func (r *Reply) Say(req *Request, text string, calls []Call) error {
	r.addReasoning()
	r.Output = r.Reasoning
	say := func(tool, text string) {
		text = strings.ToValidUTF8(text, "\uFFFD")
		ends := wordEnds(text)
		if room := req.Limit - r.Output; req.Limit > 0 && len(ends) > room {
			ends, r.cut = ends[:room], true
		}
		if len(ends) > 0 {
			r.add(tool, text, ends)
			r.Output += len(ends)
		}
	}
	if text != "" {
		say("", text)
	}
	for _, call := range calls {
		switch {
		case req.Plain:
			return errors.New("the scripted reply calls a tool, which this API cannot do: script text, or use chat completions")
		case call.Name == "":
			return errors.New("a scripted tool call has no Name: name the tool")
		case call.Arguments == "":
			var err error
			if call.Arguments, err = r.makeJSON(req, call.Name, 1); err != nil {
				return err
			}
		case req.objectArguments && !IsObject(call.Arguments):
			return fmt.Errorf("the scripted Arguments for the tool %q are not a JSON object, which this API requires: got %.80q", call.Name, call.Arguments)
		}
		say(call.Name, call.Arguments)
	}
	r.AtLimit = r.cut
	return nil
}

// IsObject reports whether text is a JSON object.
func IsObject(text string) bool {
	return json.Valid([]byte(text)) && strings.HasPrefix(strings.TrimSpace(text), "{")
}

func (r *Reply) addReasoning() {
	if r.Reasoning > 0 {
		r.parts = append(r.parts, part{kind: reasoningPart, to: r.Reasoning, id: r.ID})
	}
}

// add appends text, or the arguments of a call if tool is set. Its tokens end at the given offsets.
func (r *Reply) add(tool, text string, ends []int) {
	p := part{kind: textPart, tool: tool, id: r.ID, text: text[:ends[len(ends)-1]], ends: ends}
	if len(r.parts) > 0 {
		p.from = r.parts[len(r.parts)-1].to
	}
	p.to = p.from + len(ends)
	if tool != "" {
		p.kind, p.call, p.id = toolPart, r.calls, r.ID+uint64(r.calls)
		r.calls++
	}
	p.escaped, p.offsets = make([]byte, 0, len(text)+16), make([]int, 1, len(ends)+1)
	start := 0
	for _, end := range ends {
		p.escaped = appendEscaped(p.escaped, text[start:end])
		p.offsets, start = append(p.offsets, len(p.escaped)), end
	}
	r.parts = append(r.parts, p)
}

// wordEnds splits text into one token for each word. White space goes with the word after it, or else with the last.
func wordEnds(text string) []int {
	var ends []int
	inWord, wordEnd := false, 0
	for i, c := range text {
		space := unicode.IsSpace(c)
		switch {
		case space && inWord:
			wordEnd = i
		case !space && !inWord && wordEnd > 0:
			ends = append(ends, wordEnd)
		}
		inWord = !space
	}
	return append(ends, len(text))
}

// appendEscaped appends valid UTF-8 as the inside of a JSON string.
func appendEscaped(buf []byte, s string) []byte {
	for i := range len(s) {
		switch c := s[i]; {
		case c == '"' || c == '\\':
			buf = append(buf, '\\', c)
		case c == '\n':
			buf = append(buf, `\n`...)
		case c < ' ':
			buf = fmt.Appendf(buf, `\u%04x`, c)
		default:
			buf = append(buf, c)
		}
	}
	return buf
}

// object returns a call's arguments on one line, for the APIs that carry them as JSON and not as a string.
func (p *part) object() []byte {
	var buf bytes.Buffer
	if json.Compact(&buf, []byte(p.text)) != nil {
		return []byte("{}") // the length limit cut them
	}
	return buf.Bytes()
}
