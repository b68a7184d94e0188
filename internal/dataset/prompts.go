package dataset

import (
	"errors"
	"fmt"
	"io"
	"strings"

	openai "github.com/sashabaranov/go-openai"
)

// Folded names, the preferred one first.
var (
	promptNames  = []string{"prompt", "text"}
	messageNames = []string{"messages", "conversations", "conversation"}
	limitNames   = []string{"maxcompletiontokens", "maxtokens", "maxoutputtokens"}
)

// Turns says which of a conversation's user turns are wanted.
type Turns int

const (
	// FirstTurn is the first user turn and what precedes it.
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
	records recordReader
	style   *style
	turns   Turns
}

// A skip is the reason why a sound record gives no request.
type skip string

func (s skip) Error() string { return string(s) }

// OpenPrompts opens a file of prompts and finds its format.
func OpenPrompts(f File, o PromptOptions) (*PromptReader, error) {
	s, err := f.open()
	if err != nil {
		return nil, err
	}
	r := &PromptReader{Notes: Notes{}, source: s, turns: o.Turns, records: &lineReader{source: s, forced: true}}
	if !o.PlainText {
		if r.records, err = s.records(r.Notes); err != nil {
			_ = s.Close()
			return nil, err
		}
	}
	if table, ok := r.records.(*tableReader); ok && !table.header.has(promptNames...) {
		_ = s.Close()
		return nil, s.at(s.line-1, noPrompt(table.header))
	}
	r.style = styleOf(f, r.records)
	return r, nil
}

// Format says what the file was taken for.
func (r *PromptReader) Format() string { return r.records.syntax() }

// Close closes the file.
func (r *PromptReader) Close() error { return r.source.Close() }

// BytesRead is how much text has been taken from the file.
func (r *PromptReader) BytesRead() int64 { return r.source.meter.read }

// Next returns the next prompt, or io.EOF. It counts in Notes the records that it passes over.
func (r *PromptReader) Next() (Prompt, error) {
	for {
		rec, err := r.records.next()
		if errors.Is(err, io.EOF) {
			return Prompt{}, io.EOF
		} else if err != nil {
			return Prompt{}, err
		}
		p, err := r.prompt(rec.fields)
		if reason, ok := errors.AsType[skip](err); ok {
			r.Notes.add("skipped "+string(reason), 1)
			continue
		}
		if err != nil {
			return Prompt{}, r.source.at(rec.line, err)
		}
		return p, nil
	}
}

func noPrompt(fs fields) error {
	if fs.traceColumns() >= 2 {
		return errors.New("this is a trace of times and sizes, with no prompts: read it with fixtures.Trace")
	}
	return fmt.Errorf(`the record has %s: it needs "prompt", "text", "messages", "conversations" or a batch request's "body" with one of them`, fs.labels())
}

func (fs fields) hasPrompt() bool { return fs.has(promptNames...) || fs.has(messageNames...) }

func (r *PromptReader) prompt(fs fields) (Prompt, error) {
	body, err := fs.find("body")
	if err != nil {
		return Prompt{}, err
	}
	batch := body != nil && body.isJSON && !fs.hasPrompt()
	if batch {
		if fs, err = members(body.raw); err != nil {
			return Prompt{}, fmt.Errorf("%s: %w", quote(body.label), err)
		}
	}
	p, err := r.messages(fs)
	if err != nil {
		return Prompt{}, err
	}
	return p, r.settings(&p.Chat, fs, batch)
}

func (r *PromptReader) messages(fs fields) (Prompt, error) {
	list, listErr := fs.find(messageNames...)
	single, singleErr := fs.find(promptNames...)
	system, systemErr := fs.find("system", "systemprompt")
	if err := errors.Join(listErr, singleErr, systemErr); err != nil {
		return Prompt{}, err
	}
	if list == nil && single == nil {
		return Prompt{}, noPrompt(fs)
	}
	if single != nil && (list == nil || !list.isJSON || list.empty()) {
		list = nil
		if single.isArray() {
			list = single
		}
	}

	var p Prompt
	if list != nil {
		var err error
		if p, err = r.conversation(list); err != nil {
			return Prompt{}, err
		}
	} else {
		text, err := single.text()
		if err != nil {
			return Prompt{}, err
		}
		if strings.TrimSpace(text) == "" {
			return Prompt{}, skip("empty prompts")
		}
		p.Chat.Messages = []openai.ChatCompletionMessage{{Role: openai.ChatMessageRoleUser, Content: text}}
	}

	if !system.empty() && p.Chat.Messages[0].Role != openai.ChatMessageRoleSystem {
		m := openai.ChatCompletionMessage{Role: openai.ChatMessageRoleSystem}
		if err := readContent(&m, system); err != nil {
			return Prompt{}, err
		}
		p.Chat.Messages = append([]openai.ChatCompletionMessage{m}, p.Chat.Messages...)
	}
	return p, nil
}
