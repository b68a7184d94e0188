package watch

import (
	"context"
	"io"
	"log/slog"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// RequestLog writes a line for each request, and a summary. In virtual time they come at the end, in order.
func RequestLog(out io.Writer, virtual bool) engine.Observer {
	return &requestLog{slog.New(slog.NewTextHandler(out, nil)), virtual}
}

type requestLog struct {
	log     *slog.Logger
	virtual bool
}

func (l *requestLog) Observe(f *engine.Finished) bool {
	if !f.Warmup && !l.virtual {
		l.logRequest(f.Request)
	}
	return false
}

func (l *requestLog) logRequest(q *metrics.Request) {
	if q.Failure != nil {
		l.log.Warn("request", "id", q.ID, "failed", q.Failure.String(), "after", text.Duration(q.Done-q.Due))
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
	l.log.Info("request", attrs...)
}

func (l *requestLog) Finish(_ context.Context, r *metrics.Result) error {
	var tokens, failed int
	for i := range r.Requests {
		q := &r.Requests[i]
		if l.virtual {
			l.logRequest(q)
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
	l.log.Info("summary", "requests", len(r.Requests), "failed", failed, "total_time", text.Duration(to-from), "output_tokens", tokens,
		"throughput", of(measure.OutputTokensPerSec.Stat(measure.Total)), "mean_speed", of(measure.Speed.Stat(measure.Mean)))
	return nil
}
