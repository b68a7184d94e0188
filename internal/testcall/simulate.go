package testcall

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"
	"testing"

	"github.com/streamslo/streamslo/internal/address"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/gate"
	"github.com/streamslo/streamslo/internal/sim"
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

// Simulate builds the target in a new bubble, and hands it to run.
func (c *Call) Simulate(ctx context.Context, build spec.Simulated, run gate.RunFunc) (*metrics.Result, error) {
	t := underlyingT(c.t)
	switch {
	case t == nil:
		return nil, errors.New("Simulated needs a *testing.T, as a benchmark cannot run in virtual time: call the function yourself, as in Bench(b, stack(b), ...)")
	case sim.Inside():
		return nil, errors.New("Simulated cannot run inside another synctest bubble: call the function yourself, as in Run(t, stack(t), ...)")
	}
	type outcome struct {
		result *metrics.Result
		err    error
	}
	var out atomic.Pointer[outcome] // a bubble that hung may still write it
	out.Store(new(outcome))
	err := sim.Run(ctx, t, func(ctx context.Context, t *testing.T, state *sim.State) {
		e := build(t)
		if err := simulable(state, &e); err != nil {
			out.Store(&outcome{err: err})
			return
		}
		r, err := run(ctx, &e, engine.Clock{Virtual: true, WaitTurn: state.Turnstile.Pass, Heartbeat: state.Bubble.Beat})
		state.Turnstile.Close()
		out.Store(&outcome{r, err})
	})
	if errors.Is(err, sim.ErrSkipped) {
		c.t.SkipNow() // a skip inside a bubble would leave the test at PASS
	}
	o := out.Load()
	if err == nil {
		return o.result, o.err
	}
	err = engine.WithReason(metrics.IncompleteSimulation, err)
	if o.result != nil {
		o.result.Incomplete, o.result.IncompleteReason = err.Error(), engine.ReasonOf(err)
	}
	return o.result, err
}

// simulable reports an endpoint that is not in the simulation's network.
func simulable(state *sim.State, e *spec.Endpoint) error {
	if e.Live {
		return errors.New("an endpoint from FromEnv, or with Live set, is outside the simulation, where it takes no virtual time: pass it to Run directly")
	}
	if e.Backend != nil {
		return nil
	}
	u, err := address.Parse(e.URL)
	if err == nil && (!state.Has(u.Host) || e.Client == nil) {
		return errors.New("Simulated accepts only an endpoint that Serve made inside its function, with its URL and Client: " +
			"a real socket takes no virtual time; to measure a real server, pass its Endpoint to Run directly")
	}
	return err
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
