// Package public lets the command and fixtures use parts of perftest that are not exported to users.
// Package perftest sets the variables, and so its types cannot be named here.
package public

import (
	"testing"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/gate"
	"github.com/streamslo/streamslo/perftest/metrics"
)

var (
	// Scenario converts a perftest.Scenario.
	Scenario func(perftestScenario any) engine.Scenario
	// Simulate builds a perftest.Simulated in virtual time, and hands its endpoint to run.
	Simulate func(t testing.TB, perftestSimulated any, run gate.RunFunc) error
	// Publish writes a judged result wherever the environment asks for reports.
	Publish func(t testing.TB, r *metrics.Result)
)
