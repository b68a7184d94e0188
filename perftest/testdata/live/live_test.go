// Package live is run by a real go test, which alone decides what may be cached.
package live

import (
	"testing"

	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/perftest"
)

func TestLive(t *testing.T) {
	perftest.Run(t, perftest.FromEnv(t), perftest.Scenario{Load: perftest.Users(1), Requests: 1, Workload: fixtures.Synthetic(5, 2)})
}
