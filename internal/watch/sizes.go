package watch

import (
	"context"
	"sync"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/setting"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Sizes holds exact sizes against the usage in the replies.
func Sizes() engine.Observer { return new(sizeWatch) }

type sizeWatch struct {
	mu          sync.Mutex
	over, under tally
}

func (w *sizeWatch) Observe(f *engine.Finished) bool {
	if q := f.Request; f.Sized && !f.Warmup && q.Failure == nil && !q.InputEstimated {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.over.addIf(q.InputTokens > q.AskedInput, q)
		w.under.addIf(q.InputTokens < q.AskedInput, q)
	}
	return false
}

func (w *sizeWatch) Finish(_ context.Context, r *metrics.Result) error {
	warn := func(t tally, kind metrics.WarningKind, how string) {
		if t.n > 0 {
			measure.Warn(r, measure.Warningf(kind, "%d of %d prompts were %s the size asked for, despite %v (one had %d tokens for %d): "+
				"they may be too short for the chat template, or the server changes them after /tokenize", t.n, len(r.Requests), how, setting.ExactSizes, t.first.InputTokens, t.first.AskedInput))
		}
	}
	warn(w.over, metrics.WarningLongInput, "over")
	warn(w.under, metrics.WarningShortInput, "under")
	return nil
}
