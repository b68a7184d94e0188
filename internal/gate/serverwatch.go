package gate

import (
	"context"
	"errors"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/servermetrics"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// A serverWatch reads Endpoint.MetricsURL before and after a run.
type serverWatch struct {
	conn    *connection
	started bool
	before  servermetrics.Snapshot
	err     error
}

func (w *serverWatch) start(ctx context.Context) {
	if w.started = w.conn.endpoint.MetricsURL != ""; w.started {
		w.before, w.err = w.read(ctx)
	}
}

func (w *serverWatch) read(ctx context.Context) (snapshot servermetrics.Snapshot, err error) {
	u, _ := w.conn.endpoint.ParseURL()
	if u, err = u.Parse(w.conn.endpoint.MetricsURL); err != nil {
		return snapshot, errors.New("it is not a URL")
	}
	body, err := w.conn.http.Get(ctx, u.String())
	if err != nil {
		return snapshot, err
	}
	return servermetrics.Parse(body)
}

// finish adds the change in the server's metrics to r, or a warning.
func (w *serverWatch) finish(ctx context.Context, r *metrics.Result) {
	if !w.started {
		return
	}
	var after servermetrics.Snapshot
	if w.err == nil {
		after, w.err = w.read(ctx)
	}
	if w.err == nil {
		answered := 0
		for i := range r.Requests {
			if q := &r.Requests[i]; q.Failure == nil || q.Events > 0 {
				answered++
			}
		}
		if answered == 0 {
			return // the failures say why
		}
		r.Server, w.err = servermetrics.Change(w.before, after, answered)
	}
	if w.err != nil {
		measure.Warn(r, noServerMetrics(text.Cut(w.conn.redact(w.err.Error()), engine.MaxMessage)))
	}
}

func noServerMetrics(why string) measure.Warning {
	return measure.Warningf(metrics.WarningServerMetrics, "no server metrics from Endpoint.MetricsURL: %s", why)
}
