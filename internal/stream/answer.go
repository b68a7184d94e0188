package stream

import (
	"bytes"
	"time"
)

// The tags around reasoning that a server has left in the content.
const (
	thinkOpen    = "<think>"
	thinkClose   = "</think>"
	thoughtOpen  = "<thought>" // Gemini's OpenAI layer
	thoughtClose = "</thought>"
)

// An AnswerFinder finds where a reply's answer begins: at a tool call, or at the first content that is
// neither white space nor reasoning in think tags. A tag may be split across events. The opening tag
// counts only at the start. <think> may be missing, because some chat templates put it in the prompt.
type AnswerFinder struct {
	// reasoning is how much of the content was reasoning, and content how much there is.
	reasoning, content Mark

	visible        int // bytes of answer that are not white space, counted while a tag could undo them
	textAt, callAt time.Duration
	called         bool
	closer         string // the tag that will end the reasoning, while inside it
	paired         bool   // a tag has been seen, so a closing one alone is only text
	tag            [len(thoughtClose)]byte
	tagLen         int // bytes in tag, which may yet become one
}

// AddContent takes the next piece of content.
func (f *AnswerFinder) AddContent(text []byte, at time.Duration) {
	from := f.content.Bytes
	f.content = Mark{f.content.Events + 1, from + len(text)}
	if settled := f.closer != "" || f.visible > len(thoughtOpen); !settled || f.tagLen > 0 || bytes.IndexByte(text, '<') >= 0 {
		for i, c := range text {
			f.addByte(c, from+i+1, at)
		}
	}
	if f.closer != "" {
		f.reasoning = f.content
	}
}

// addByte takes the byte of content that ends at the offset end.
func (f *AnswerFinder) addByte(c byte, end int, at time.Duration) {
	if c > ' ' && f.closer == "" {
		f.visible++
		if f.visible == 1 {
			f.textAt = at
		}
	}
	if c == '<' {
		f.tagLen = 0
	} else if f.tagLen == 0 {
		return
	}
	f.tag[f.tagLen] = c
	f.tagLen++
	switch tag := f.tag[:f.tagLen]; {
	case string(tag) == thinkOpen:
		f.paired = true
		if f.visible == len(thinkOpen) {
			f.closer, f.visible = thinkClose, 0
		}
	case string(tag) == thoughtOpen && f.visible == len(thoughtOpen):
		f.closer, f.paired, f.visible = thoughtClose, true, 0
	case string(tag) == f.closer || string(tag) == thinkClose && !f.paired:
		f.closer, f.paired, f.visible = "", true, 0
		f.reasoning = Mark{f.content.Events, end}
	case len(tag) < len(f.tag):
		return
	}
	f.tagLen = 0
}

// AddCall takes a piece of a tool call.
func (f *AnswerFinder) AddCall(at time.Duration) {
	if !f.called {
		f.called, f.callAt = true, at
	}
}

// First returns when the answer began, or false if it has not.
func (f *AnswerFinder) First() (time.Duration, bool) {
	if f.visible > 0 && (!f.called || f.textAt < f.callAt) {
		return f.textAt, true
	}
	return f.callAt, f.called
}

// Split divides the content, if it was kept, into its reasoning, with the tags, and the rest.
func (f *AnswerFinder) Split(content string) (reasoning, answer string) {
	n := min(f.reasoning.Bytes, len(content))
	return content[:n], content[n:]
}
