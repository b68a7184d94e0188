package stream

import (
	"bytes"
	"encoding/hex"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// A server's events differ from one another in a few values only. A template is an event that
// encoding/json has read, with holes for those values: a later event that has the same bytes
// around the holes, and valid JSON in them, means the same but for its text.
type template struct {
	name  []byte
	data  []byte
	holes []hole
	event event
	// closing is where the object's last brace and the spaces around it begin, or 0 if data must recur exactly.
	closing int
	// hasCounts says that the event's counts are stale: the matching event must be decoded for its own.
	hasCounts bool
}

type hole struct {
	start, end int // in data; a string's quotes are inside
	kind       holeKind
}

type holeKind uint8

const (
	textHole   holeKind = iota // the token; servers that send it twice must send the same
	stringHole                 // a string that no decoder reads
	idHole                     // the same, but constant within a reply: comparing it is faster than scanning it
	numberHole                 // a whole number that no decoder reads
	countHole                  // a running total of tokens, from 1 to maxCountDigits digits
)

// maxCountDigits keeps a count within MaxUsageTokens.
const maxCountDigits = 8

// maxTemplateBytes keeps long events, which do not recur, out of memory.
const maxTemplateBytes = 2 << 10

// templates holds the recent shapes, the last used first.
type templates struct {
	list [8]*template
	next *template // an evicted one, whose buffers the next will use
}

// match returns the template that fits, and the quoted text if it is a token's.
func (ts *templates) match(name, data []byte) (*template, []byte) {
	for i, t := range &ts.list {
		if t == nil {
			break
		}
		if text, ok := t.match(name, data); ok {
			if i > 0 {
				copy(ts.list[1:], ts.list[:i])
				ts.list[0] = t
			}
			return t, text
		}
	}
	return nil, nil
}

func (t *template) match(name, data []byte) (text []byte, ok bool) {
	if !bytes.Equal(name, t.name) {
		return nil, false
	}
	from := 0
	for _, h := range t.holes {
		if h.kind == idHole {
			if rest, same := bytes.CutPrefix(data, t.data[from:h.end]); same {
				data, from = rest, h.end
				continue
			}
		}
		if data, ok = bytes.CutPrefix(data, t.data[from:h.start]); !ok {
			return nil, false
		}
		from = h.end
		var n int
		if h.kind >= numberHole {
			n = numberLen(data)
		} else {
			n = stringLen(data)
		}
		if n == 0 || h.kind == countHole && !isCount(data[:n]) {
			return nil, false
		}
		if h.kind == textHole {
			if n == len(`""`) || text != nil && !bytes.Equal(text, data[:n]) {
				return nil, false
			}
			text = data[:n]
		}
		if h.kind == idHole && n == h.end-h.start {
			copy(t.data[h.start:], data[:n]) // a new reply's, which its other events will repeat
		}
		data = data[n:]
	}
	if bytes.Equal(data, t.data[from:]) {
		return text, true
	}
	// Anthropic pads each event with a random number of spaces.
	n := closingOf(data)
	return text, t.closing > 0 && n < len(data) && bytes.Equal(data[:n], t.data[from:t.closing])
}

// closingOf returns where a last brace and the spaces around it begin, or len(data) if it does not end in one.
func closingOf(data []byte) int {
	body, ok := bytes.CutSuffix(bytes.TrimRight(data, " "), []byte("}"))
	if !ok {
		return len(data)
	}
	return len(bytes.TrimRight(body, " "))
}

func isCount(number []byte) bool { return number[0] != '0' && len(number) <= maxCountDigits }

// learn makes a template of data, which decoded to e, if one can stand in for the decoder.
func (ts *templates) learn(name, data []byte, e *event) {
	if e.err != nil || e.unknown || len(e.whole) > 0 || len(e.tokens) > 1 || len(name)+len(data) > maxTemplateBytes {
		return
	}
	var text string
	if len(e.tokens) == 1 {
		text = e.tokens[0].text
		if text == "" {
			return
		}
	}
	if ts.next == nil {
		ts.next = new(template)
	}
	t := ts.next
	t.holes, t.closing, t.hasCounts = t.holes[:0], 0, false
	// Other data, such as [DONE] or a ping's, may not be JSON and has to recur exactly.
	if len(data) > 0 && data[0] == '{' && !isKeepAlive(string(name)) {
		if !t.findHoles(data, text) {
			return
		}
		if n := closingOf(data); n < len(data) {
			t.closing = n
		}
	} else if text != "" {
		return
	}
	t.name, t.data, t.event = append(t.name[:0], name...), append(t.data[:0], data...), *e
	ts.next = ts.list[len(ts.list)-1]
	copy(ts.list[1:], ts.list[:])
	ts.list[0] = t
}

// findHoles walks a valid JSON object. Every string equal to text becomes a hole, so the one that
// the decoder took is among them. It gives up if one of them might mean something else.
func (t *template) findHoles(data []byte, text string) bool {
	var key []byte
	depth, found := 0, false
	for i := 0; i < len(data); {
		n := 1
		switch c := data[i]; {
		case c == '{' || c == '[':
			depth++
			key = nil
		case c == '}' || c == ']':
			depth--
			key = nil
		case c == '"':
			n = stringLen(data[i:])
			if n == 0 {
				return false
			}
			s := data[i : i+n]
			switch {
			case bytes.HasPrefix(bytes.TrimLeft(data[i+n:], " \t\r\n"), []byte(":")):
				key = s[1 : n-1]
			case text != "" && string(unquote(s, new([]byte))) == text:
				if !isTextKey(key) {
					return false
				}
				t.holes, found = append(t.holes, hole{i, i + n, textHole}), true
			case depth == 1 && isUnreadKey(key) && bytes.EqualFold(key[len(key)-2:], []byte("id")):
				t.holes = append(t.holes, hole{i, i + n, idHole})
			case depth == 1 && isUnreadKey(key):
				t.holes = append(t.holes, hole{i, i + n, stringHole})
			}
		case (depth == 1 && isUnreadKey(key) || string(key) == "token_id" || isCountKey(key)) && (c == '-' || isDigit(c)):
			n = bytes.IndexAny(data[i:], ",} \t\r\n")
			if n <= 0 {
				return false
			}
			switch {
			case numberLen(data[i:]) != n:
			case !isCountKey(key):
				t.holes = append(t.holes, hole{i, i + n, numberHole})
			case isCount(data[i : i+n]):
				t.holes, t.hasCounts = append(t.holes, hole{i, i + n, countHole}), true
			}
		}
		i += n
	}
	return found || text == ""
}

// isTextKey lists keys of whose string the decoders ask only whether it is empty.
func isTextKey(key []byte) bool {
	switch string(key) {
	case "content", "text", "delta", "refusal", "reasoning", "reasoning_content", "thinking", "summary", "arguments", "partial_json":
		return true
	}
	return false
}

// isUnreadKey lists top-level keys whose values change, and that no decoder may read.
func isUnreadKey(key []byte) bool {
	switch string(key) {
	case "id", "created", "obfuscation", "sequence_number", "item_id", "content_index", "responseId", "createTime":
		return true
	}
	return false
}

// isCountKey matches the keys of running totals, which decide nothing but an event's counts.
func isCountKey(key []byte) bool {
	return bytes.HasSuffix(key, []byte("TokenCount")) || string(key) == "tokenCount"
}

// unquote returns the text of a valid JSON string: in place if it can, and otherwise in scratch.
func unquote(quoted []byte, scratch *[]byte) []byte {
	s := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(s, '\\') < 0 && utf8.Valid(s) {
		return s
	}
	out := (*scratch)[:0]
	for len(s) > 0 {
		r, size := utf8.DecodeRune(s)
		if r == '\\' {
			r, size = unescape(s)
		}
		out, s = utf8.AppendRune(out, r), s[size:]
	}
	*scratch = out
	return out
}

// unescape reads the escape at the start of s, as encoding/json does.
func unescape(s []byte) (r rune, size int) {
	if i := strings.IndexByte(`"\/bfnrt`, s[1]); i >= 0 {
		return rune("\"\\/\b\f\n\r\t"[i]), 2
	}
	codeAt := func(i int) rune {
		var code [2]byte
		_, _ = hex.Decode(code[:], s[i:i+4]) // cannot fail: stringLen accepted it
		return rune(code[0])<<8 | rune(code[1])
	}
	r = codeAt(2)
	if len(s) >= 12 && s[6] == '\\' && s[7] == 'u' {
		if pair := utf16.DecodeRune(r, codeAt(8)); pair != utf8.RuneError {
			return pair, 12
		}
	}
	return r, 6
}
