// Package public lets the command use perftest's own conversions, without exporting them to users.
package public

import "github.com/streamslo/streamslo/internal/engine"

// Scenario converts a perftest.Scenario. Package perftest sets it, and so cannot be named here.
var Scenario func(perftestScenario any) engine.Scenario
