package perftest

import (
	"testing"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/gate"
	"github.com/streamslo/streamslo/internal/public"
)

func init() {
	public.Scenario = func(s any) engine.Scenario { return s.(Scenario).internal() }
	public.Simulate = func(t testing.TB, sim any, run gate.RunFunc) error {
		c := begin(t)
		defer c.end()
		_, err := sim.(Simulated).run(c.ctx, t, run)
		return err
	}
	public.Publish = func(t testing.TB, r *Result) {
		t.Helper()
		c := begin(t)
		defer c.end()
		if c.publish(r, nil); !t.Failed() {
			c.reportLaterFailure(r)
		}
	}
}
