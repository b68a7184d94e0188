package perftest

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/streamslo/streamslo/internal/bubble"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/gate"
	"github.com/streamslo/streamslo/internal/measure"
	"github.com/streamslo/streamslo/internal/testnet"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// Simulated is a target that is built and run in virtual time, inside a [testing/synctest] bubble.
// Minutes of load take seconds and give the same nanoseconds on every machine. It shows
// buffering, queueing, retries, timeouts and lost cancellation, but not CPU cost.
//
// The function is called afresh for each run, and returns an endpoint from [Serve] or one with a
// Backend. It must make its channels and timers itself, use no real socket, and end its goroutines
// by t.Cleanup or t.Context, or name them in [AllowGoroutines]. It cannot call t.Run or t.Parallel. Benchmarks cannot be simulated.
type Simulated func(t testing.TB) Endpoint

func (Simulated) target() {}

// AllowGoroutines lets some goroutines outlive a simulation, such as the janitor of a cache that cannot be closed.
// A name is any part of a function's name in the goroutine's stack. The message for a leftover goroutine gives the call to paste.
// Call it inside the Simulated function, or before the run in the test or a test above it.
func AllowGoroutines(t testing.TB, names ...string) {
	t.Helper()
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return strings.TrimSpace(name) == "" }) {
		t.Fatal(`AllowGoroutines has a missing or empty name: give part of a function's name, such as "cache.(*janitor).Run"`)
	} else if b := testnet.Of(t).Bubble; b != nil {
		b.Allow(names...)
	} else {
		for _, name := range names {
			allowedGoroutines.Add(t, name)
		}
	}
}

var allowedGoroutines testnet.Scope[string]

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
		n := testnet.Of(t)
		n.Bubble = b
		b.Allow(allowedGoroutines.Values(t)...)

		e := sim(t).internal()
		if err := simulable(n, e); err != nil {
			out.Store(&outcome{err: err})
			return
		}
		e.Scene = &n.Scene
		r, err := run(ctx, *e, engine.Clock{Virtual: true, WaitTurn: n.Turnstile.Pass, Heartbeat: b.Beat})
		n.Turnstile.Close()
		if r != nil && !measure.Warned(r, metrics.WarningUnreachable) && n.Memory.Unreached() > 0 && e.Backend == nil && allFailedUpstream(r) {
			measure.Warn(r, measure.Warningf(metrics.WarningUnreachable, "every request failed, and an endpoint from Serve was never reached: "+
				"under Simulated a handler cannot dial for itself, and must call its upstream through that endpoint's Client or DialContext, or after Intercept"))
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

// simulable reports an endpoint that is not in the simulation's network.
func simulable(n *testnet.Network, e *gate.Endpoint) error {
	if e.Live {
		return errors.New("an endpoint with Live set is outside the simulation, where it takes no virtual time: pass it to Run directly")
	}
	if e.Backend != nil {
		return nil
	}
	u, err := e.ParseURL()
	if err == nil && (!n.Has(u.Host) || e.Client == nil) {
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
