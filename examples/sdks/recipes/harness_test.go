package recipes

import (
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

const ms = time.Millisecond

var fourUsers = perftest.Scenario{Load: perftest.Users(4), Workload: fixtures.Synthetic(20, 11), Requests: 12}

// proxyToModel leads to a mock whose first token takes 200ms, and whose whole reply in fourUsers takes 400ms.
func proxyToModel(t testing.TB) *httputil.ReverseProxy {
	model := perftest.Serve(t, mockserver.New(mockserver.Config{TTFT: 200 * ms, TPOT: 20 * ms}))
	upstream, err := url.Parse(model.URL)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(upstream)
	proxy.Transport = model.Client.Transport
	return proxy
}

// assertStuck checks that a simulation stops the clock, and that the failure names the place.
// It runs the test again in a process of its own, because the goroutines of such a simulation never end.
func assertStuck(t *testing.T, stack perftest.Simulated, place string) {
	if os.Getenv("RECIPES_CHILD") != "" {
		perftest.Run(t, stack, fourUsers)
		return
	}
	t.Parallel()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=3m")
	child.Env = append(os.Environ(), "RECIPES_CHILD=1", "PERFTEST_REPORT_DIR=", "GITHUB_ACTIONS=")
	report, err := child.CombinedOutput()
	assert.Error(t, err)
	assert.Regexp(t, "virtual time is stuck.*"+place, string(report))
}
