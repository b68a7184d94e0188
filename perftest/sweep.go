package perftest

import (
	"strings"
	"testing"

	"github.com/streamslo/streamslo/internal/callsite"
	"github.com/streamslo/streamslo/internal/load"
)

// Sweep runs the scenario at each of the loads, in place of its own, as subtests that are judged
// as by [Run]. One budget covers them all. It returns the runs that -run did not leave out.
func Sweep(t *testing.T, target Target, s Scenario, loads []Load, slos ...SLO) []*Result {
	t.Helper()
	c := begin(t)
	defer c.end()
	var shapes []load.Shape
	for _, l := range loads {
		shapes = append(shapes, l.shape)
	}
	session, err := c.gate.OpenCurve(c.ctx, c.target(target), s.internal(), shapes, internalSLOs(slos))
	if err != nil {
		c.refuse(s, err)
		return nil
	}
	var curve []*Result
	rerun, sweepCommand := c.gate.Test.Rerun, callsite.Rerun(t)
	for _, s.Load = range loads {
		t.Run(c.subtestName(Scenario{Load: s.Load}), func(t *testing.T) {
			t.Helper()
			c.reportTo(t)
			c.gate.Test.Name, c.gate.Test.Rerun = t.Name(), strings.Replace(rerun, sweepCommand, callsite.Rerun(t), 1)
			r, err := session.Step(c.ctx, s.internal())
			if err != nil {
				c.refuse(s, err)
			}
			curve = append(curve, r)
			c.conclude(r, curve)
		})
	}
	return curve
}
