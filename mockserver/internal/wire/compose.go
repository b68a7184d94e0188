package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode"
)

// Generate makes up the reply's content: a call of the tool, or text if tool is "".
func (r *Reply) Generate(tool string) {
	r.addReasoning()
	if tool == "" {
		r.parts = append(r.parts, part{kind: textPart, from: r.Reasoning, to: r.Output, id: r.ID})
		return
	}
	arguments := `{"text":"` + string(r.appendWords(nil, r.Reasoning, r.Output)) + `"}`
	r.add(tool, arguments, wordEnds(arguments))
}

func (r *Reply) addReasoning() {
	if r.Reasoning > 0 {
		r.parts = append(r.parts, part{kind: reasoningPart, to: r.Reasoning, id: r.ID})
	}
}

// add appends text, or the arguments of a call if tool is set. Its tokens end at the given offsets.
func (r *Reply) add(tool, text string, ends []int) {
	p := part{kind: textPart, tool: tool, id: r.ID, text: text[:ends[len(ends)-1]]}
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
