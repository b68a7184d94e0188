package stream

import (
	"bytes"
	"encoding/json"
)

const bom = "\xef\xbb\xbf"

// A framer is the state of WHATWG server-sent event framing between reads.
type framer struct {
	line    []byte // the start of a line whose end has not arrived
	afterCR bool   // the last read ended in CR, so a first LF is part of that line ending
	name    []byte
	data    []byte // the event's data, in buf or still in the caller's bytes
	buf     []byte
	hasData bool
	inBuf   bool
	stray   []byte // the event's lines that are no SSE field
}

// frame splits b into lines. An event that lies whole in b is read in place.
func (p *Parser) frame(b []byte) {
	f := &p.sse
	if f.afterCR && b[0] == '\n' {
		b = b[1:]
	}
	f.afterCR = false
	// Both positions are remembered, so that no byte is searched twice.
	cr, lf := -1, -1
	for i := 0; i < len(b) && p.state != Failed; {
		if cr < i {
			cr = indexFrom(b, i, '\r')
		}
		if lf < i {
			lf = indexFrom(b, i, '\n')
		}
		end := min(cr, lf)
		line := b[i:end]
		if len(f.line)+len(line)+len(f.data)+len(f.stray) > MaxEventBytes {
			p.refuse("an event", MaxEventBytes>>20, "MiB")
			break
		}
		if end == len(b) {
			f.own()
			f.line = append(f.line, line...)
			break
		}
		if len(f.line) > 0 {
			line = append(f.line, line...)
			f.line = line[:0]
		}
		p.readLine(line)
		i = end + 1
		if end == cr {
			if i == len(b) {
				f.afterCR = true
			} else if b[i] == '\n' {
				i++
			}
		}
	}
	f.own()
}

// indexFrom returns the position of the first c from i on, or len(b).
func indexFrom(b []byte, i int, c byte) int {
	if b[i] == c {
		return i
	}
	if n := bytes.IndexByte(b[i:], c); n >= 0 {
		return i + n
	}
	return len(b)
}

// own copies the data out of bytes that are about to be reused.
func (f *framer) own() {
	if f.hasData && !f.inBuf {
		f.buf = append(f.buf[:0], f.data...)
		f.data, f.inBuf = f.buf, true
	}
}

func (p *Parser) readLine(line []byte) {
	p.quiet++
	if p.quiet > MaxQuietLines {
		p.refuse("a silence", MaxQuietLines, "lines with no token")
		return
	}
	if p.framing == jsonLines {
		p.readEvent(nil, line)
		return
	}
	if len(line) > 0 {
		p.sse.field(line)
		return
	}
	f := &p.sse
	if len(f.stray) > 0 {
		p.readStray(f.stray)
	}
	if p.state != Failed && (f.hasData || string(f.name) == "error" || p.api.own && len(f.name) > 0) {
		p.readEvent(f.name, f.data)
	}
	f.name, f.stray, f.data, f.hasData, f.inBuf = f.name[:0], f.stray[:0], nil, false, false
}

func (f *framer) field(line []byte) {
	if value, ok := fieldValue(line, "data"); ok {
		if !f.hasData {
			f.data, f.hasData = value, true
			return
		}
		f.own()
		f.buf = append(append(f.buf, '\n'), value...)
		f.data = f.buf
		return
	}
	if value, ok := fieldValue(line, "event"); ok {
		f.name = append(f.name[:0], value...)
		return
	}
	_, id := fieldValue(line, "id")
	_, retry := fieldValue(line, "retry")
	if line[0] != ':' && !id && !retry {
		f.stray = append(append(f.stray, line...), '\n')
	}
}

// fieldValue returns the line's value if it is the named field.
func fieldValue(line []byte, name string) ([]byte, bool) {
	n := len(name)
	switch {
	case len(line) < n || string(line[:n]) != name:
		return nil, false
	case len(line) == n:
		return nil, true
	case len(line) > n+1 && line[n+1] == ' ':
		n++
	}
	return line[n+1:], line[len(name)] == ':'
}

// readStray looks at lines that the standard ignores, because servers put errors there:
// as bare JSON, or in an "error" field.
func (p *Parser) readStray(text []byte) {
	text = bytes.TrimSpace(text)
	if value, ok := fieldValue(text, "error"); ok && isError(value) {
		p.fail(InStream, ErrorMessage(value))
	} else if holdsError(text) {
		p.fail(InStream, ErrorMessage(text))
	}
	p.noteUnknown(text)
}

// readUnterminated drops a last event that no blank line ended, as the standard says.
// An error in it still counts. The last line of NDJSON needs no line break, if it is whole.
func (p *Parser) readUnterminated() {
	f := &p.sse
	if p.framing == jsonLines {
		if json.Valid(f.line) {
			p.readEvent(nil, f.line)
		} else if len(bytes.TrimSpace(f.line)) > 0 && p.state == Open {
			p.fail(Truncated, "the stream ended in the middle of a line")
		}
		return
	}
	if len(f.line) > 0 {
		f.field(f.line)
	}
	if len(f.stray) > 0 {
		p.readStray(f.stray)
	}
	if p.api.own && string(f.name) != "error" {
		if f.hasData && p.api.endsAtEOF && p.state == Open {
			p.fail(Truncated, "the stream ended in the middle of an event")
		}
		return
	}
	if e := decodeEvent(p.api, string(f.name), f.data); e.err != nil && e.err.Kind == InStream {
		p.fail(InStream, e.err.Message)
	}
}
