package watch

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/streamslo/streamslo/internal/address"
	"github.com/streamslo/streamslo/internal/client"
	"github.com/streamslo/streamslo/internal/endpoint"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/servermetrics"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const (
	// firstSample keeps the samples off the round moments at which an even load's requests are due.
	firstSample = 537 * time.Millisecond
	// sampleLead takes a stage's last sample before the next stage's first requests.
	sampleLead = time.Microsecond
	// lastReadWait is how long a run that was told to stop still waits for the server's counters.
	lastReadWait = time.Second
)

// Server reads the MetricsURL before a run, every second during it, and after it. needed are the metrics that SLOs are on.
func Server(conn *endpoint.Conn, clock engine.Clock, needed []*measure.Metric, stages []metrics.StageSpan) engine.Observer {
	return &serverWatch{conn: conn, clock: clock, needed: needed, stages: stages}
}

type serverWatch struct {
	conn   *endpoint.Conn
	clock  engine.Clock
	needed []*measure.Metric
	stages []metrics.StageSpan

	http    *client.HTTP // nil until it has started
	history *servermetrics.History
	// before says that the page from before the run was read.
	before   bool
	stop     context.CancelFunc
	sampling sync.WaitGroup

	reads, failed int
	firstErr      error
}

func (*serverWatch) Observe(*engine.Finished) bool { return false }

func (w *serverWatch) Prepare(ctx context.Context) {
	named := map[string]bool{}
	for _, m := range w.needed {
		if m.Func == "" {
			named[m.Series] = m.Counter
		}
	}
	w.http, w.history = w.conn.HTTP.Apart(), servermetrics.NewHistory(named, w.stages)
	page := w.note(w.read(ctx))
	w.history.Start(page)
	w.before = page != nil
}

func (w *serverWatch) read(ctx context.Context) ([]byte, error) {
	u, _ := address.Parse(w.conn.URL)
	u, err := u.Parse(w.conn.MetricsURL)
	if err != nil {
		return nil, errors.New("it is not a URL")
	}
	return w.http.Get(ctx, u.String())
}

// note counts a read, and returns its page, or nil if it failed.
func (w *serverWatch) note(page []byte, err error) []byte {
	w.reads++
	if err != nil {
		w.failed, w.firstErr = w.failed+1, cmp.Or(w.firstErr, err)
		return nil
	}
	return page
}

// Start samples in the background.
func (w *serverWatch) Start(ctx context.Context, zero time.Time) {
	if w.http == nil {
		return
	}
	ctx, w.stop = context.WithCancel(ctx)
	w.sampling.Go(func() {
		for at := w.next(0); ; at = w.next(at) {
			select {
			case <-time.After(time.Until(zero.Add(at - sampleLead))):
			case <-ctx.Done():
				return
			}
			if waitTurn := w.clock.WaitTurn; waitTurn != nil {
				waitTurn(math.MaxInt)
			}
			page, err := w.read(ctx)
			asked := at
			// A slow answer tells of the time when it came, and stands for the samples that it held up.
			for w.next(at) <= time.Since(zero) {
				at = w.next(at)
			}
			if ctx.Err() != nil && time.Since(zero)-asked < servermetrics.Every {
				return // the run ended under it
			}
			w.history.Add(at, w.note(page, err))
		}
	})
}

// next is the moment of the first sample after t. The end of each stage is one.
func (w *serverWatch) next(t time.Duration) time.Duration {
	const every = servermetrics.Every
	at := firstSample + (t + every - firstSample).Truncate(every)
	if i := slices.IndexFunc(w.stages, func(s metrics.StageSpan) bool { return s.To > t }); i >= 0 {
		return min(at, w.stages[i].To)
	}
	return at
}

// Finish adds what the server's metrics said to r, or a warning.
func (w *serverWatch) Finish(ctx context.Context, r *metrics.Result) error {
	if w.http == nil {
		return nil
	}
	defer w.http.Close()
	if w.stop != nil {
		w.stop()
		w.sampling.Wait()
	}
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), lastReadWait)
		defer cancel()
	}
	after := w.note(w.read(ctx))
	_, end := measure.Span(r)
	r.ServerState = w.history.End(end, after)

	var err error
	if restart := r.ServerState.Problem; restart != "" {
		err = errors.New(restart)
	} else if !w.before || after == nil {
		err = w.firstErr
	} else if err = w.addMeans(r); err == nil && w.failed > 0 {
		measure.Warn(r, measure.Warningf(metrics.WarningServerMetrics,
			"%d of %d reads of the metrics URL failed, so the server's state has gaps; the first: %s", w.failed, w.reads, w.safe(w.firstErr)))
	}
	if err != nil {
		measure.Warn(r, NoServerMetrics(w.safe(err)))
	}
	if w.failed == w.reads {
		r.ServerState.Problem = NoServerMetrics(w.safe(w.firstErr)).Text
	}
	return nil
}

// addMeans gives r the change from the page before the run to the one after it.
func (w *serverWatch) addMeans(r *metrics.Result) (err error) {
	answered := 0
	for i := range r.Requests {
		if q := &r.Requests[i]; q.Failure == nil || q.Events > 0 {
			answered++
		}
	}
	if answered > 0 { // with none, the failures say why
		r.Server, err = w.history.Change(answered)
	}
	switch {
	case errors.Is(err, servermetrics.ErrOtherServer) && slices.ContainsFunc(w.needed, func(m *measure.Metric) bool { return m.Func == "" }):
		return nil // any page will do for a metric that the user named
	case errors.Is(err, servermetrics.ErrRestarted):
		r.ServerState.Problem = err.Error()
	case errors.Is(err, servermetrics.ErrNoRequests) && w.history.CountsRequests():
		// An idle server has no queue and no preemptions, and must not pass for the one that answered.
		if running, _ := measure.ServerRunning.Stat(measure.Max).Of(r); running.X == 0 {
			r.ServerState.Problem = err.Error()
		}
	}
	return err
}

func (w *serverWatch) safe(err error) string {
	return text.Cut(w.conn.Redact(err.Error()), text.MaxMessage)
}

// NoServerMetrics is the warning that the metrics URL gave no figures.
func NoServerMetrics(why string) metrics.Warning {
	return measure.Warningf(metrics.WarningServerMetrics, "no server metrics from the metrics URL: %s", why)
}
