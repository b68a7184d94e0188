package stream

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	openai "github.com/sashabaranov/go-openai"
)

// Embeddings is OpenAI's embeddings API.
var Embeddings = &API{
	Name: "embeddings", Path: "/embeddings", KeyHeaders: bearer, Azure: AzureDeployment, InputOnly: true,
	encode: encodeEmbeddings, event: embeddingsEvent, plain: embeddingsPlain,
	newFilter: func() func(kept, next []byte) []byte { return new(vectorFilter).append },
}

// encodeEmbeddings makes each message one input of the batch.
func encodeEmbeddings(d *draft) error {
	delete(d.body, "stream")
	d.pass("user")
	var inputs []string
	err := d.eachMessage(func(m *openai.ChatCompletionMessage) error {
		if m.Role != openai.ChatMessageRoleUser && !isSystem(m.Role) {
			return unsupported("a conversation")
		}
		parts, err := partsOf(m)
		texts := make([]string, len(parts))
		for i, part := range parts {
			if texts[i] = part.Text; part.ImageURL != nil {
				return unsupported("an image")
			}
		}
		if err == nil && len(parts) == 0 {
			return errors.New("it is empty: give it text to embed")
		}
		inputs = append(inputs, strings.Join(texts, "\n\n"))
		return err
	})
	d.body["input"] = inputs
	return err
}

// embeddingsEvent fails any event, as this API does not stream.
func embeddingsEvent(_ string, data []byte) (e event) {
	if holdsError(data) {
		e.fail(InStream, ErrorMessage(data))
	}
	e.foreign("embeddings", data)
	return e
}

// embeddingsPlain reads a body that has been through a vectorFilter.
func embeddingsPlain(data []byte) (e event) {
	var r struct {
		envelope
		Data []struct {
			Embedding []bool `json:"embedding"`
		} `json:"data"`
		Usage struct {
			Prompt float64 `json:"prompt_tokens"`
			Total  float64 `json:"total_tokens"`
		} `json:"usage"`
	}
	if !e.decode("embeddings", data, &r, &r.envelope) {
		return e
	}
	if r.Data == nil {
		e.foreign("embeddings", data)
	}
	e.counts.Input, e.vectors = e.count(cmp.Or(r.Usage.Prompt, r.Usage.Total)), len(r.Data)
	for i, item := range r.Data {
		switch {
		case len(item.Embedding) != 1:
			e.foreign("embeddings", data)
		case !item.Embedding[0]:
			e.fail(Malformed, fmt.Sprintf("vector %d is empty, or holds something other than numbers, such as null or NaN", i))
		}
		if e.err != nil {
			break
		}
	}
	return e
}

// A vectorFilter copies JSON as it arrives, but for the value of each "embedding": a list of numbers, or base64.
// In its place goes [true], or [false] if it was empty or held anything else.
type vectorFilter struct {
	inString, escaped bool
	afterKey          bool // the last string was "embedding"

	// Inside a vector, closers is how many brackets or quotes are open, and seen has the classes of its bytes.
	closers int
	classes *[256]byteClass
	seen    byteClass
}

type byteClass uint8

const (
	digit byteClass = 1 << iota
	invalid
	opener
	closer
)

var (
	listClasses   = classify("0123456789", "+-.eE, \t\r\n", "[", "]")
	base64Classes = classify("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/", `=\`, "", `"`)
)

func classify(digits, fillers, openers, closers string) *[256]byteClass {
	var table [256]byteClass
	for c := range table {
		table[c] = invalid
	}
	for class, members := range map[byteClass]string{digit: digits, 0: fillers, opener: openers, closer: closers} {
		for _, c := range members {
			table[c] = class
		}
	}
	return &table
}

func (f *vectorFilter) append(kept, next []byte) []byte {
	for len(next) > 0 {
		if f.closers > 0 {
			if next = f.skip(next); f.closers == 0 {
				kept = fmt.Appendf(kept, "[%t]", f.seen == digit)
			}
			continue
		}
		c := next[0]
		next = next[1:]
		switch {
		case f.escaped:
			f.escaped = false
		case f.inString:
			f.escaped, f.inString = c == '\\', c != '"'
			f.afterKey = c == '"' && bytes.HasSuffix(kept, []byte(`"embedding`))
		case f.afterKey && (c == '[' || c == '"'):
			if f.afterKey, f.closers, f.seen, f.classes = false, 1, 0, listClasses; c == '"' {
				f.classes = base64Classes
			}
			continue
		case c > ' ' && c != ':':
			f.inString, f.afterKey = c == '"', false
		}
		kept = append(kept, c)
	}
	return kept
}

// skip reads on to the end of the vector, and returns what follows it.
func (f *vectorFilter) skip(b []byte) []byte {
	classes, seen := f.classes, f.seen
	for i, c := range b {
		switch class := classes[c]; {
		case class < opener:
			seen |= class
		case class == opener: // a server that does not pool gives a vector for each token
			f.closers++
		default:
			if f.closers--; f.closers == 0 {
				f.seen = seen
				return b[i+1:]
			}
		}
	}
	f.seen = seen
	return nil
}
