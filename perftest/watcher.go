package perftest

import (
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/montanaflynn/stats"

	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const progressEvery = 5 * time.Second

// A watcher shows a run while it goes on. A nil watcher shows nothing.
type watcher struct {
	progress io.Writer    // nil unless the test is verbose
	log      *slog.Logger // nil unless PERFTEST_LOG asks for it

	mu           sync.Mutex
	done, failed int
	recentTTFT   []float64
}

// start prints progress until the function that it returns is called.
func (w *watcher) start(rn *runner) (stop func(*Result)) {
	if w == nil || w.progress == nil {
		return func(*Result) {}
	}
	began, quit := time.Now(), make(chan struct{})
	var printing sync.WaitGroup
	printing.Go(func() {
		tick := time.NewTicker(progressEvery)
		defer tick.Stop()
		for {
			select {
			case <-quit:
				return
			case <-tick.C:
				fmt.Fprintln(w.progress, w.line(rn, time.Since(began)))
			}
		}
	})
	return func(*Result) {
		close(quit)
		printing.Wait()
	}
}

func (w *watcher) line(rn *runner, elapsed time.Duration) string {
	w.mu.Lock()
	done, failed, recent := w.done, w.failed, w.recentTTFT
	w.recentTTFT = nil
	w.mu.Unlock()

	s, spent := rn.scenario, rn.account.Spent()
	when, count, ttft := elapsed.Round(time.Second).String(), fmt.Sprint(done), "-"
	if s.Duration > 0 {
		when += " of " + s.Duration.String()
	}
	if total := s.requests(); total > 0 {
		count += fmt.Sprint(" of ", total)
	}
	if median, err := stats.PercentileNearestRank(recent, 50); err == nil {
		ttft = measure.Nanos.Format(median)
	}
	spend := text.Count(spent.Tokens, "token")
	if rn.Price != (Price{}) {
		spend += ", " + measure.Dollars.Format(spent.USD)
	}
	return fmt.Sprintf("%s: %s done, %d in flight, %s, TTFT p50 now %s, spent %s", when, count, rn.sending.Load(), text.Count(failed, "error"), ttft, spend)
}

func (w *watcher) finished(q *metrics.Request) {
	if w == nil {
		return
	}
	if w.progress != nil {
		w.mu.Lock()
		if w.done++; q.Failure != nil {
			w.failed++
		}
		if ttft, ok := q.TTFT(); ok {
			w.recentTTFT = append(w.recentTTFT, float64(ttft))
		}
		w.mu.Unlock()
	}
	w.logRequest(q)
}

func (w *watcher) logRequest(q *metrics.Request) {
	if w.log == nil {
		return
	}
	if q.Failure != nil {
		w.log.Warn("request", "id", q.ID, "failed", q.Failure.String(), "after", text.Duration(q.Done-q.Due))
		return
	}
	of := func(m *measure.Metric) string {
		if x, ok := m.Request(q); ok {
			return m.Unit.Format(x)
		}
		return "undefined"
	}
	attrs := []any{"id", q.ID, "e2e", of(measure.E2E), "ttft", of(measure.TTFT), "tpot", of(measure.TPOT), "speed", of(measure.Speed)}
	switch {
	case q.OutputTokens == 0:
		attrs = append(attrs, "output_tokens", "undefined")
	case q.OutputEstimated:
		attrs = append(attrs, "output_tokens", q.OutputTokens, "estimated", true)
	default:
		attrs = append(attrs, "output_tokens", q.OutputTokens)
	}
	if q.Cancelled {
		attrs = append(attrs, "cancelled", true)
	}
	w.log.Info("request", attrs...)
}

// sumUp logs a run's summary. A simulated run's requests are logged only now, in order and outside its bubble.
func (w *watcher) sumUp(r *Result) {
	if w.log == nil || r == nil {
		return
	}
	var tokens, failed int
	for i := range r.Requests {
		q := &r.Requests[i]
		if r.Virtual {
			w.logRequest(q)
		}
		if q.Failure != nil {
			failed++
		} else {
			tokens += q.OutputTokens
		}
	}
	of := func(s measure.Stat) string {
		if v, err := s.Of(r); err == nil {
			return s.Metric.Unit.Format(v.X)
		}
		return "undefined"
	}
	from, to := measure.Span(r)
	w.log.Info("summary", "requests", len(r.Requests), "failed", failed, "total_time", text.Duration(to-from), "output_tokens", tokens,
		"throughput", of(measure.OutputTokensPerSec.Stat(measure.Total)), "mean_speed", of(measure.Speed.Stat(measure.Mean)))
}
