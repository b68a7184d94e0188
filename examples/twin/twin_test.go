// Package twin fits a mock to a real server, and then tests against the mock.
package twin

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/examples/gateway"
	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// This file is a twin of llama.cpp with the tiny model, as examples/live/llamacpp.sh starts it.
const committed = "testdata/llamacpp.json"

// Prompts vary in length so that the fit can tell prefill from the rest of TTFT.
func traffic(users int) perftest.Scenario {
	return perftest.Scenario{
		Load:     perftest.Users(users),
		Workload: fixtures.Varied(fixtures.Uniform(5, 30), fixtures.Uniform(30, 70)),
		Requests: max(20, 8*users),
		Warmup:   1,
		Seed:     uint64(users),
	}
}

func mock(c mockserver.Config) perftest.Simulated {
	return func(t testing.TB) perftest.Endpoint { return perftest.Serve(t, mockserver.New(c)) }
}

// TestFitLive fits a twin at some loads, and logs how well it predicts others.
// With PERFTEST_UPDATE=1 it replaces the committed twin, if the fit is reliable.
func TestFitLive(t *testing.T) {
	server := perftest.FromEnv(t)
	twin, report, err := mockserver.FitWithReport(
		perftest.Run(t, server, traffic(1)),
		perftest.Run(t, server, traffic(2)),
		perftest.Run(t, server, traffic(8)),
	)
	require.NoError(t, err)
	t.Logf("fit:\n%s", report)

	path := filepath.Join(t.ArtifactDir(), "twin.json")
	if os.Getenv("PERFTEST_UPDATE") == "1" {
		require.True(t, report.Reliable(), "the committed twin is kept, because this one may mislead")
		path = committed
	}
	require.NoError(t, twin.Save(path))
	saved, err := os.ReadFile(path)
	require.NoError(t, err)
	t.Logf("%s:\n%s", path, saved)

	for _, users := range []int{3, 6} {
		measured, predicted := perftest.Run(t, server, traffic(users)), perftest.Run(t, mock(twin), traffic(users))
		t.Logf("prediction for %d users:\n%s\n%s\n%s", users,
			compare(t, "TTFT p50", assertions.TTFT().P(50), measured, predicted),
			compare(t, "TPOT p50", assertions.TPOT().P(50), measured, predicted),
			compare(t, "tokens/s", assertions.OutputTokensPerSec(), measured, predicted))
	}
}

// compare fails only a twin that is useless, because a real server differs from one run to the next.
func compare[T time.Duration | float64](t *testing.T, name string, stat assertions.Stat[T], measured, predicted *perftest.Result) string {
	t.Helper()
	want, err := stat.Of(measured)
	require.NoError(t, err)
	got, err := stat.Of(predicted)
	require.NoError(t, err)
	assert.InEpsilon(t, want, got, 0.5, name)
	return fmt.Sprintf("%s: measured %s, twin %s, error %+.1f%%", name, short(want), short(got), 100*float64(got-want)/float64(want))
}

func short[T time.Duration | float64](v T) string {
	if d, ok := any(v).(time.Duration); ok {
		return d.Round(100 * time.Microsecond).String()
	}
	return fmt.Sprintf("%.1f", float64(v))
}

// TestGatewayOnTheTwin needs no server. It checks that the gateway's timeout leaves room for
// the queue that twelve users would make on the real one.
func TestGatewayOnTheTwin(t *testing.T) {
	twin, err := mockserver.LoadConfig(committed)
	require.NoError(t, err)

	errorRate := func(timeout time.Duration, slo perftest.SLO) {
		t.Helper()
		perftest.Run(t, perftest.Simulated(func(t testing.TB) perftest.Endpoint {
			model := perftest.Serve(t, mockserver.New(twin))
			return perftest.Serve(t, gateway.New(model.URL, model.Client, gateway.HeaderTimeout(timeout)))
		}), traffic(12), slo, assertions.NoWarnings(metrics.WarningReversedSLO))
	}
	errorRate(10*time.Second, assertions.ErrorRate().AtMost(0))
	errorRate(time.Second, assertions.ErrorRate().AtLeast(0.1)) // ample for one user, and too short here
}
