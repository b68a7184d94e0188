package perftest

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"
	"testing"

	"github.com/streamslo/streamslo/internal/bubble"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/gate"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Simulated is a target that is built and run in virtual time, inside a [testing/synctest] bubble.
// Minutes of load take seconds and give the same nanoseconds on every machine. It shows
// buffering, queueing, retries, timeouts and lost cancellation, but not CPU cost.
//
// The function is called afresh for each run, and returns an endpoint from [Serve] or one with a
// Backend. It must make its channels and timers itself, use no real socket, and end its goroutines
// by t.Cleanup or t.Context. It cannot call t.Run or t.Parallel. Benchmarks cannot be simulated.
type Simulated func(t testing.TB) Endpoint

func (Simulated) target() {}

// run builds the target in a new bubble, and hands it to run.
func (sim Simulated) run(ctx context.Context, tb testing.TB, run gate.RunFunc) (*Result, error) {
	t := underlyingT(tb)
	switch {
	case sim == nil:
		return nil, errors.New("the Simulated target is nil: give a function that returns an endpoint from Serve")
	case t == nil:
		return nil, errors.New("Simulated needs a *testing.T, as a benchmark cannot run in virtual time: call the function yourself, as in Bench(b, stack(b), ...)")
	case bubble.Inside():
		return nil, errors.New("Simulated cannot run inside another synctest bubble: call the function yourself, as in Run(t, stack(t), ...)")
	}

	type outcome struct {
		result *Result
		err    error
	}
	var out atomic.Pointer[outcome] // a bubble that hung may still write it
	out.Store(new(outcome))
	err := bubble.Run(ctx, t, func(ctx context.Context, t *testing.T, b *bubble.Bubble) {
		w := worldOf(t)
		var stray atomic.Pointer[string]
		w.bubble, w.network.Stray = b, func(addr string) { stray.Store(&addr) }
		e := sim(t).internal()
		if err := w.holds(e); err != nil {
			out.Store(&outcome{err: err})
			return
		}
		r, err := run(ctx, *e, engine.Clock{Virtual: true, WaitTurn: w.turnstile.Pass, Heartbeat: b.Beat})
		w.turnstile.Close()
		if addr := stray.Load(); r != nil && addr != nil {
			measure.Warn(r, measure.Warningf(metrics.WarningUnreachable, "a connection to %s was refused: under Simulated, only endpoints from Serve can be reached", *addr))
		} else if r != nil && w.network.Unreached() > 0 && e.Backend == nil && allFailedUpstream(r) {
			measure.Warn(r, measure.Warningf(metrics.WarningUnreachable, "every request failed, and an endpoint from Serve was never reached: "+
				"under Simulated a handler cannot dial for itself, and must call its upstream through that endpoint's Client"))
		}
		out.Store(&outcome{r, err})
	})
	if errors.Is(err, bubble.ErrSkipped) {
		tb.SkipNow() // a skip inside a bubble would leave the test at PASS
	}
	o := out.Load()
	if err == nil {
		return o.result, o.err
	}
	if err = engine.WithReason(metrics.IncompleteSimulation, err); o.result != nil {
		o.result.Incomplete, o.result.IncompleteReason = err.Error(), engine.ReasonOf(err)
	}
	return o.result, err
}

// holds reports an endpoint that is not in this world's network.
func (w *world) holds(e *gate.Endpoint) error {
	if e.Live {
		return errors.New("an endpoint with Live set is outside the simulation, where it takes no virtual time: pass it to Run directly")
	}
	if e.Backend != nil {
		return nil
	}
	u, err := e.ParseURL()
	if err == nil && (!w.network.Has(u.Host) || e.Client == nil) {
		return errors.New("Simulated accepts only an endpoint that Serve made inside its function, with its URL and Client: " +
			"a real socket takes no virtual time; to measure a real server, pass its Endpoint to Run directly")
	}
	return err
}

// allFailedUpstream reports whether every request failed in a way that an upstream could explain. A 404 is the service's own.
func allFailedUpstream(r *Result) bool {
	for i := range r.Requests {
		if f := r.Requests[i].Failure; f == nil || f.Status/100 == 4 {
			return false
		}
	}
	return len(r.Requests) > 0
}

// underlyingT finds the *testing.T that synctest needs. Other TBs can only be made by embedding one.
func underlyingT(tb testing.TB) *testing.T { return embeddedT(reflect.ValueOf(tb)) }

func embeddedT(v reflect.Value) *testing.T {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		if v.Type() == reflect.TypeFor[*testing.T]() && v.CanInterface() {
			return v.Interface().(*testing.T)
		}
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct {
		return nil
	}
	for field, value := range v.Fields() {
		if field.Anonymous {
			if t := embeddedT(value); t != nil {
				return t
			}
		}
	}
	return nil
}
