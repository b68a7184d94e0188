package stream

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	openai "github.com/sashabaranov/go-openai"

	"github.com/streamslo/streamslo/perftest/spec"
)

// Embeddings is OpenAI's embeddings API.
var Embeddings = &API{
	Name: spec.Embeddings.String(), Path: "/embeddings", KeyHeaders: bearer, Azure: AzureDeployment, InputOnly: true,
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
			texts[i] = part.Text
			if part.ImageURL != nil {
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
			Length []int `json:"embedding"`
			Index  *int  `json:"index"`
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
	indexes := map[int]bool{}
	for i, item := range r.Data {
		switch {
		case len(item.Length) != 1:
			e.foreign("embeddings", data)
		case item.Length[0] == 0:
			e.fail(Malformed, fmt.Sprintf("vector %d is empty, or holds something other than numbers, such as null or NaN", i))
		case i > 0 && item.Length[0] != e.dimensions:
			e.fail(Malformed, fmt.Sprintf("vector %d has a length of %d, and vector 0 of %d", i, item.Length[0], e.dimensions))
		case item.Index != nil && indexes[*item.Index]:
			e.fail(Malformed, fmt.Sprintf("two vectors have the index %d, so they cannot be matched to their inputs", *item.Index))
		}
		if e.err != nil {
			break
		}
		e.dimensions = item.Length[0]
		if item.Index != nil {
			indexes[*item.Index] = true
		}
	}
	return e
}

// Dimensions returns the length of vector that a request's extra fields ask for. It is 0 if they ask for none,
// or choose another type than 32-bit floats, which may be packed.
func Dimensions(extra map[string]json.RawMessage) int {
	var format string
	_ = json.Unmarshal(extra["encoding_format"], &format) // any other value is the server's to refuse
	if format != "" && format != "float" && format != "base64" || extra["embed_dtype"] != nil || extra["output_dtype"] != nil || extra["embedding_type"] != nil {
		return 0
	}
	return numberAt(extra, "dimensions")
}

// A vectorFilter copies JSON as it arrives, but for the value of each "embedding": a list of numbers, or base64.
// In its place goes its length in a list, or [0] if it was empty or held anything else.
type vectorFilter struct {
	inString, escaped bool
	afterKey          bool // the last string was "embedding"

	// Inside a vector, closers is how many brackets or quotes are open, and seen has the classes of its bytes.
	closers int
	classes *[256]byteClass
	seen    byteClass
	// size counts a list's commas, or base64's characters. hexLeft is how much of a \u escape is still to come.
	size, hexLeft int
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
			rest := f.skip(next)
			f.measure(next[:len(next)-len(rest)])
			next = rest
			if f.closers == 0 {
				kept = fmt.Appendf(kept, "[%d]", f.length())
				f.size, f.hexLeft, f.escaped = 0, 0, false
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
			f.afterKey, f.closers, f.seen, f.classes = false, 1, 0, listClasses
			if c == '"' {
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

// measure takes the next bytes of a vector. Of a list of vectors, the last one counts.
func (f *vectorFilter) measure(b []byte) {
	if f.classes == listClasses {
		if bytes.IndexByte(b, '[') >= 0 {
			f.size, b = 0, b[bytes.LastIndexByte(b, '['):]
		}
		f.size += bytes.Count(b, []byte(","))
		return
	}
	for _, c := range b {
		switch {
		case f.hexLeft > 0:
			f.hexLeft--
		case f.escaped && c == 'u':
			f.size, f.hexLeft = f.size+1, 4
		case c == '/' || !f.escaped && c != '\\' && c != '"':
			f.size++
		}
		f.escaped = c == '\\' && !f.escaped
	}
}

// length is how many numbers the vector held, or 0 if it held anything else.
func (f *vectorFilter) length() int {
	switch {
	case f.seen != digit:
		return 0
	case f.classes == listClasses:
		return f.size + 1
	}
	return max(1, f.size*6/32) // 6 bits to a character, and 32 to a float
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
			f.closers--
			if f.closers == 0 {
				f.seen = seen
				return b[i+1:]
			}
		}
	}
	f.seen = seen
	return nil
}
