package dataset

import (
	"errors"
	"fmt"
	"io"
	"slices"

	openai "github.com/sashabaranov/go-openai"
)

// Turns says which of a conversation's user turns are wanted.
type Turns int

const (
	// FirstTurn is the first user turn and what precedes it. A list of nothing but user turns is read as with AllTurns.
	FirstTurn Turns = iota
	// LastTurn is the last user turn and what precedes it.
	LastTurn
	// AllTurns is FirstTurn, with the later user turns as follow-ups.
	AllTurns
)

// PromptOptions say how to read prompts.
type PromptOptions struct {
	Turns     Turns
	PlainText bool // take each line as a prompt, whatever it looks like

	// Names to use in place of the usual ones.
	Fields                  []string
	SystemField, LimitField string
}

// A Prompt is one record, ready to send. Its length limit, if any, is in Chat.MaxCompletionTokens.
type Prompt struct {
	Chat      openai.ChatCompletionRequest
	FollowUps []openai.ChatCompletionMessage
}

// A PromptReader streams a file's prompts. It is not safe for concurrent use.
type PromptReader struct {
	Notes Notes

	source  *source
	schema  *schema
	records recordReader
	style   *style
	turns   Turns

	named  []column // by the user
	unseen []column // those of them that no record has had so far
	labels string   // of the first record, for the error about unseen
}

// A skip is the reason why a valid record gives no request.
type skip string

func (s skip) Error() string { return string(s) }

// OpenPrompts opens a file of prompts and finds its format.
func OpenPrompts(f File, o PromptOptions) (*PromptReader, error) {
	schema := newSchema(o, TraceOptions{})
	s, err := f.open(schema)
	if err != nil {
		return nil, err
	}
	r := &PromptReader{source: s, schema: schema, turns: o.Turns, records: &lineReader{source: s, forced: true}}
	r.named = slices.DeleteFunc(append([]column{schema.system, schema.limit}, schema.prompt...), func(c column) bool { return c.given == "" })
	r.unseen = slices.Clone(r.named)
	if !o.PlainText {
		r.records, err = s.records(&r.Notes)
	}
	if table, ok := r.records.(*tableReader); ok && err == nil {
		r.markSeen(table.header, nil)
		if len(r.unseen) > 0 {
			err = s.at(table.headerLine, r.unseen[0].notFound(r.labels))
		} else if !schema.hasPrompt(table.header) {
			err = s.at(table.headerLine, r.noPrompt(table.header))
		}
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	r.style = styleOf(s, r.records)
	return r, nil
}

// Format says what the file was taken for.
func (r *PromptReader) Format() string { return r.records.syntax() }

// Close closes the file.
func (r *PromptReader) Close() error { return r.source.Close() }

// BytesRead is how much text has been taken from the file.
func (r *PromptReader) BytesRead() int64 { return r.source.meter.read }

// Next returns the next prompt, or io.EOF. It counts in Notes the records and fields that it passes over.
func (r *PromptReader) Next() (Prompt, error) {
	for {
		rec, err := r.records.next()
		switch {
		case errors.Is(err, io.EOF) && len(r.unseen) > 0 && r.labels != "":
			return Prompt{}, r.source.at(0, r.unseen[0].notFound(r.labels))
		case errors.Is(err, io.EOF):
			return Prompt{}, io.EOF
		case err != nil:
			return Prompt{}, err
		}
		p, err := r.prompt(rec.fields)
		if reason, ok := errors.AsType[skip](err); ok {
			r.Notes.add("skipped " + string(reason))
			continue
		}
		if err != nil {
			return Prompt{}, r.source.at(rec.line, err)
		}
		r.Notes.addUnused(rec.fields)
		return p, nil
	}
}

// markSeen tracks the fields that the user named. A run may never reach the end of the file, where a wrong name
// is refused, so the records that lack one are also counted.
func (r *PromptReader) markSeen(record, request fields) {
	if r.labels == "" {
		r.labels = record.labels()
	}
	for _, c := range r.named {
		if record.has(c.names...) || request.has(c.names...) {
			r.unseen = slices.DeleteFunc(r.unseen, func(u column) bool { return u.given == c.given })
		} else {
			r.Notes.add("records with no " + quote(c.given))
		}
	}
}

func (c column) notFound(labels string) error {
	return fmt.Errorf("found %s, but not %s: give %v one of those", labels, quote(c.given), c.option)
}
