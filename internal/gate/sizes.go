package gate

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// sizeExactly does what Scenario.ExactSizes asks, before anything is sent.
func (t *target) sizeExactly(ctx context.Context, conn *connection, plan *engine.Plan) error {
	if conn.http == nil || conn.endpoint.Route != nil {
		return errors.New("Scenario.ExactSizes needs a server's /tokenize, which a Backend or a Route does not have: drop it")
	}
	if t.wordSizes == nil || t.conn == nil { // a simulation builds a new server for each run
		t.wordSizes = engine.WordSizes{}
	}
	tokenizer := client.NewTokenizer(conn.http)
	defer tokenizer.Close()
	err := plan.SizeExactly(t.wordSizes, func(r *client.Request) (int, error) {
		n, err := tokenizer.Count(ctx, r)
		if err != nil {
			return 0, fmt.Errorf("the server's tokenizer did not answer (%s): vLLM, SGLang and llama.cpp have one at /tokenize; for a server without it, drop Scenario.ExactSizes",
				text.Cut(conn.redact(err.Error()), engine.MaxMessage))
		}
		return n, nil
	})
	if err != nil && ctx.Err() == nil { // otherwise the run is cut short, before its first request
		return fmt.Errorf("Scenario.ExactSizes: %w", err)
	}
	return nil
}

// A sizeWatch is the observer that holds exact sizes against the usage in the replies.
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

func (w *sizeWatch) warn(r *metrics.Result) {
	warn := func(t tally, kind metrics.WarningKind, how string) {
		if t.n > 0 {
			measure.Warn(r, measure.Warningf(kind, "%d of %d prompts were %s the size asked for, despite Scenario.ExactSizes (one had %d tokens for %d): "+
				"they may be too short for the chat template, or the server changes them after /tokenize", t.n, len(r.Requests), how, t.first.InputTokens, t.first.AskedInput))
		}
	}
	warn(w.over, metrics.WarningLongInput, "over")
	warn(w.under, metrics.WarningShortInput, "under")
}
