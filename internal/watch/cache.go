package watch

import (
	"context"
	"strings"
	"sync"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/setting"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const (
	// cacheSample is how many measured prompts are held against the server's cache counts.
	cacheSample = 32
	// mostPromptsKept bounds those and the warm-up's.
	mostPromptsKept = 256
)

// Cache notices a server whose prefix cache had the prompts before the run began.
func Cache() engine.Observer { return new(cacheWatch) }

// A cacheWatch keeps the first prompts, to tell that from a prefix that the run's own requests share.
type cacheWatch struct {
	mu      sync.Mutex
	warmups int
	prompts [mostPromptsKept]seenPrompt // in order of sending
}

type seenPrompt struct {
	text string
	// input and cached are the server's counts, for a first turn that was measured.
	input, cached int
}

func (w *cacheWatch) Observe(f *engine.Finished) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if f.Warmup {
		w.warmups++
	}
	if f.Order == 0 || f.Order > min(w.warmups+cacheSample, mostPromptsKept) && !f.Warmup || f.Order > mostPromptsKept {
		return false
	}
	p := &w.prompts[f.Order-1]
	p.text = engine.PromptText(f.Chat)
	if q := f.Request; !f.Warmup && q.Turn == 0 && q.Failure == nil && !q.InputEstimated {
		p.input, p.cached = q.InputTokens, q.CachedTokens
	}
	return false
}

func (w *cacheWatch) Finish(_ context.Context, r *metrics.Result) error {
	var input, cached, newWords int
	for i, p := range w.prompts {
		if p.input == 0 {
			continue
		}
		shared := 0
		for _, earlier := range w.prompts[:i] {
			n := 0
			for n < min(len(p.text), len(earlier.text)) && p.text[n] == earlier.text[n] {
				n++
			}
			shared = max(shared, n)
		}
		input, cached, newWords = input+p.input, cached+p.cached, newWords+len(strings.Fields(p.text[shared:]))
	}
	// A word is at least one token, so the server read too few to have read the new words.
	if cached > 0 && 2*(input-cached) < newWords {
		measure.Warn(r, measure.Warningf(metrics.WarningCachedPrompts,
			"the server had %.0f%% of the first prompts in its cache before they were sent, as after an earlier run, which flatters TTFT and cost: add %v",
			100*float64(cached)/float64(input), setting.Uncached))
	}
	return nil
}
