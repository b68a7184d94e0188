package workload

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/streamslo/streamslo/internal/dataset"
	"github.com/streamslo/streamslo/internal/setting"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/spec"
)

// eagerBytes is how much of a file OpenPrompts checks before it returns.
const eagerBytes = 1 << 20

// Prompts is the workload of a file. It keeps the prompts that it has read, since draws come in any order.
type Prompts struct {
	config FileConfig

	mu      sync.Mutex
	reader  *dataset.PromptReader
	prompts []dataset.Prompt
	err     error // why there are no more
}

// OpenPrompts reads the start of a file, and leaves the rest until it is drawn. Close it after use.
func OpenPrompts[O ~func(*FileConfig) error](path string, opts []O) (*Prompts, error) {
	c, err := configure(setting.Prompts, path, opts)
	if err != nil {
		return nil, err
	}
	reader, err := dataset.OpenPrompts(c.File, c.Prompts)
	if err != nil {
		return nil, err
	}
	w := &Prompts{config: c, reader: reader}
	for w.err == nil && (len(w.prompts) == 0 || reader.BytesRead() <= eagerBytes) {
		w.readOne()
	}
	switch {
	case w.err != nil && !errors.Is(w.err, io.EOF):
		return nil, w.err
	case len(w.prompts) == 0:
		return nil, fmt.Errorf("%s: the file has no prompts%v", path, reader.Notes)
	}
	return w, nil
}

func (w *Prompts) readOne() {
	p, err := w.reader.Next()
	if err != nil {
		w.stop(err)
		return
	}
	p.Chat.MaxCompletionTokens = cmp.Or(p.Chat.MaxCompletionTokens, w.config.DefaultLimit)
	w.prompts = append(w.prompts, p)
}

func (w *Prompts) stop(why error) {
	if w.err == nil {
		w.err = why
		_ = w.reader.Close() // it was only read
	}
}

// Close closes the file. Only the prompts that have been read can then be drawn.
func (w *Prompts) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stop(fmt.Errorf("%s was closed when its test ended: call Prompts in the test that uses it", w.config.File.Path))
}

// Summary says what has been read so far, and whether that is the whole file.
func (w *Prompts) Summary() (summary string, whole bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	extent := ""
	whole = errors.Is(w.err, io.EOF)
	if !whole {
		extent = " in the part that was read"
	}
	return fmt.Sprintf("%s (%s): %s%s%v", w.config.File.Path, w.reader.Format(), text.Count(len(w.prompts), "prompt"), extent, w.reader.Notes), whole
}

func (w *Prompts) prompt(index int) (dataset.Prompt, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.err == nil && index >= len(w.prompts) {
		w.readOne()
	}
	if index >= len(w.prompts) && !errors.Is(w.err, io.EOF) {
		return dataset.Prompt{}, fmt.Errorf("%v: %w", setting.Prompts, w.err)
	}
	return w.prompts[index%len(w.prompts)], nil
}

// Next implements [spec.Workload].
func (w *Prompts) Next(d spec.Draw) (spec.Request, error) {
	p, err := w.prompt(d.Index)
	switch {
	case err != nil:
		return spec.Request{}, err
	case d.Turn == 0:
		r := Verbatim(p.Chat, d)
		r.Turns = 1 + len(p.FollowUps)
		return r, nil
	case d.Turn > len(p.FollowUps):
		return spec.Request{}, fmt.Errorf("fixtures.Prompts: conversation %d has no turn %d: use fixtures.Conversation to add turns", d.Index, d.Turn)
	}
	p.Chat.Messages = slices.Concat(d.History, p.FollowUps[d.Turn-1:d.Turn])
	return spec.Request{Chat: p.Chat}, nil
}
