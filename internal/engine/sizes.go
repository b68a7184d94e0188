package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	openai "github.com/sashabaranov/go-openai"

	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/setting"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/spec"
)

const (
	// leadWord starts every message, since a word may be split in another way there than after a space.
	leadWord = "the"
	// keptWords of a message's own are never trimmed: they are what makes it unique.
	keptWords = 3

	// The workload is drawn until it has shown enoughDraws and enoughWords, or else mostWords.
	enoughDraws, enoughWords, mostWords = 2000, 20_000, 2_000_000
	mostDistinctWords                   = 2048
	wordsPerCall                        = 64
	promptsChecked                      = 8
)

// A CountFunc returns the input tokens of a request, as the server counts them.
type CountFunc func(*client.Request) (int, error)

// A counter is a CountFunc for a request as the workload makes it.
type counter func(spec.Request) (int, error)

// WordSizes holds how many tokens each word adds to a prompt. Runs on one server can share it.
type WordSizes map[string]int

// A sizer trims or pads prompts to their declared size. Tokenizers split text at spaces first, so a prompt's count
// is its template's plus that of each word. All are learnt before the run, however many requests it will have.
type sizer struct {
	words WordSizes
	// frames holds the count of each shape of request, with only leadWord in its messages.
	frames map[string]int
	filler string // a word of one token
}

// SizeExactly makes the plan give each prompt that declares a size exactly that many tokens.
// It calls count only before it returns. A prompt that it cannot size is sent as it is.
func (p *Plan) SizeExactly(words WordSizes, count CountFunc) error {
	asSent := func(r spec.Request) (int, error) {
		if p.Prompts.TagAll {
			r.Chat.Messages = withTag(p.Prompts.Tag, r.Chat.Messages)
		}
		return count(&client.Request{Chat: r.Chat, Model: r.Model, Header: r.Header})
	}
	seen, err := p.survey()
	if err != nil {
		return err
	}
	s := &sizer{words: words, frames: map[string]int{}}
	if err := s.learn(seen, asSent); err != nil {
		return err
	}
	if err := s.check(seen.examples, asSent); err != nil {
		return err
	}
	p.sizer = s
	return nil
}

// A survey is what a workload's first prompts are made of.
type survey struct {
	words map[string]bool
	// frames has a request of each shape, and examples the first few requests and the largest.
	frames   map[string]spec.Request
	examples []spec.Request
}

func (p *Plan) survey() (survey, error) {
	seen := survey{words: map[string]bool{leadWord: true, "a": true}, frames: map[string]spec.Request{}}
	var largest spec.Request
	s, total := p.Scenario, 0
	for n := 0; total < mostWords && (n < enoughDraws || total > 0 && total < enoughWords && n < enoughWords); n++ {
		d := spec.Draw{Index: p.Prompts.FirstIndex + n, Seed: s.Seed, Salt: p.Prompts.Salt}
		if planned := s.MaxRequests(); planned > 0 && n >= planned {
			d.Index, d.Warmup = n-planned, true
			if d.Index >= s.Warmup {
				break
			}
		}
		r, err := s.Workload.Next(d)
		if err != nil && n == 0 {
			return seen, workloadError(err)
		} else if err != nil {
			break // the run will say so, if it gets this far
		}
		if !sizable(&r) {
			continue
		}
		for word := range strings.FieldsSeq(PromptText(&r.Chat)) {
			total++
			if !seen.words[word] {
				seen.words[strings.Clone(word)] = true
			}
		}
		if len(seen.words) > mostDistinctWords {
			return seen, fmt.Errorf("the workload has over %d different words: use synthetic prompts", mostDistinctWords)
		}
		seen.frames[shape(&r)] = r
		if len(seen.examples) < promptsChecked {
			seen.examples = append(seen.examples, r)
		} else if r.InputTokens > largest.InputTokens {
			largest = r
		}
	}
	if len(seen.examples) == 0 {
		return seen, errors.New("no prompt of the workload has a size to reach: drop it, or use synthetic prompts")
	}
	if sizable(&largest) {
		seen.examples = append(seen.examples, largest)
	}
	return seen, nil
}

// sizable reports whether r declares a size and is plain text.
func sizable(r *spec.Request) bool {
	return r.InputTokens > 0 && len(r.Chat.Messages) > 0 &&
		!slices.ContainsFunc(r.Chat.Messages, func(m openai.ChatCompletionMessage) bool { return len(m.MultiContent)+len(m.ToolCalls) > 0 })
}

// shape is the same for requests to which a chat template adds the same.
func shape(r *spec.Request) string {
	key := r.Model + " " + r.Chat.ReasoningEffort
	for _, m := range r.Chat.Messages {
		key += " " + m.Role
	}
	for _, tool := range r.Chat.Tools {
		if tool.Function != nil {
			key += " " + tool.Function.Name
		}
	}
	return key
}

// frame is r with only leadWord in each message, and then the given words in the last.
func frame(r *spec.Request, words ...string) spec.Request {
	framed := *r
	chat := &framed.Chat
	chat.Messages = slices.Clone(chat.Messages)
	for i := range chat.Messages {
		chat.Messages[i].Content = leadWord
	}
	chat.Messages[len(chat.Messages)-1].Content = strings.Join(append([]string{leadWord}, words...), " ")
	return framed
}

func (s *sizer) learn(seen survey, count counter) (err error) {
	for _, key := range slices.Sorted(maps.Keys(seen.frames)) {
		r := seen.frames[key]
		if s.frames[key], err = count(frame(&r)); err != nil {
			return err
		}
	}
	r := &seen.examples[0]
	size := func(words []string) (int, error) {
		n, err := count(frame(r, words...))
		return n - s.frames[shape(r)], err
	}
	all := slices.Sorted(maps.Keys(seen.words))
	for words := range slices.Chunk(slices.DeleteFunc(slices.Clone(all), func(word string) bool { return s.words[word] > 0 }), wordsPerCall) {
		total, err := size(words)
		if err == nil {
			err = s.divide(words, total, size)
		}
		if err != nil {
			return err
		}
	}
	for _, s.filler = range append([]string{leadWord}, all...) {
		if s.words[s.filler] == 1 {
			return nil
		}
	}
	return errors.New("the server's tokenizer has no word of one token, so not every size can be reached: drop it")
}

var errNotByWord = errors.New("the server's tokenizer does not count word by word, so sizes cannot be worked out before the run: drop it")

// divide finds each word's part of their total by halving. With a usual tokenizer each is one token, and it calls nothing.
func (s *sizer) divide(words []string, total int, size func([]string) (int, error)) error {
	switch half := len(words) / 2; {
	case total < len(words):
		return errNotByWord
	case total == len(words) || half == 0:
		for _, word := range words {
			s.words[word] = total / len(words)
		}
		return nil
	default:
		left, err := size(words[:half])
		if err == nil {
			err = s.divide(words[:half], left, size)
		}
		if err != nil {
			return err
		}
		return s.divide(words[half:], total-left, size)
	}
}

// check holds some real prompts against the server's count.
func (s *sizer) check(examples []spec.Request, count counter) error {
	sized := false
	for _, r := range examples {
		var ok bool
		if r.Chat.Messages, ok = s.fit(&r); !ok {
			continue
		}
		sized = true
		if n, err := count(r); err != nil {
			return err
		} else if n != r.InputTokens {
			return fmt.Errorf("a prompt that was made for %d tokens has %d, so %w", r.InputTokens, n, errNotByWord)
		}
	}
	if r := examples[0]; !sized {
		return fmt.Errorf("prompts of %d tokens are too short to be unique, as the server's chat template and first word take %d: ask for longer ones",
			r.InputTokens, s.frames[shape(&r)])
	}
	return nil
}

// fit returns r's messages at its size, or else as they are. Each but the last gets a token for each of its
// words, whatever follows it, so that a shared prefix stays shared. The last one makes room for the template.
func (s *sizer) fit(r *spec.Request) (messages []openai.ChatCompletionMessage, ok bool) {
	template, known := s.frames[shape(r)]
	if !known || !sizable(r) {
		return r.Chat.Messages, false
	}
	messages, left := slices.Clone(r.Chat.Messages), r.InputTokens-template
	for i := range messages {
		words := strings.Fields(messages[i].Content)
		size := left
		if i < len(messages)-1 {
			size = len(words)
		}
		if messages[i].Content, ok = s.text(words, size); !ok {
			return r.Chat.Messages, false
		}
		left -= size
	}
	return messages, true
}

// text is leadWord and then size tokens: as many of the words as fit, and filler for the rest.
func (s *sizer) text(words []string, size int) (string, bool) {
	n := 0
	for ; n < len(words) && size > 0; n++ {
		tokens := s.words[words[n]]
		if tokens == 0 {
			return "", false
		} else if tokens > size {
			break
		}
		size -= tokens
	}
	if size < 0 || n < min(len(words), keptWords) {
		return "", false
	}
	return strings.Join(slices.Concat([]string{leadWord}, words[:n], slices.Repeat([]string{s.filler}, size)), " "), true
}

// SizeOn is SizeExactly with the tokenizer of a server. If ctx ends it returns nil, and the run is then cut short.
func (p *Plan) SizeOn(ctx context.Context, server *client.HTTP, words WordSizes) error {
	tokenizer := client.NewTokenizer(server)
	defer tokenizer.Close()
	err := p.SizeExactly(words, func(r *client.Request) (int, error) {
		n, err := tokenizer.Count(ctx, r)
		if err != nil {
			return 0, fmt.Errorf("the server's tokenizer did not answer (%s): vLLM, SGLang and llama.cpp have one at /tokenize; for a server without it, drop %v",
				text.Cut(p.Redact(err.Error()), text.MaxMessage), setting.ExactSizes)
		}
		return n, nil
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%v: %w", setting.ExactSizes, err)
	}
	return nil
}
