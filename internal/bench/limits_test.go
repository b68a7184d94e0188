//go:build linux

package bench

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

func TestRunningOutOfDescriptors(t *testing.T) {
	slow := perftest.Serve(t, mockserver.New(mockserver.Config{TTFT: time.Second}))
	for name, j := range map[string]job{"closed": {Users: 100}, "open": {Rate: 10_000}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j.Client, j.URL, j.Requests, j.Tokens, j.Descriptors, j.KeepResult = "streamslo", slow.URL, 100, 1, 32, true
			r := judge.All(run(t, j).Result, []perftest.SLO{assertions.ErrorRate().AtMost(0)})
			assert.Regexp(t, `^the generator, not the server, ran out of file descriptors or ports \(.*too many open files\): raise ulimit -n`, r.Incomplete)
			for _, v := range r.Verdicts {
				assert.Equal(t, metrics.Inconclusive, v.Status, v)
			}
		})
	}
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestAResultKeepsUnder200BytesACall(t *testing.T) {
	const requests = 1000
	r := perftest.Run(t, perftest.Simulated(func(t testing.TB) perftest.Endpoint {
		model := perftest.Serve(t, mockserver.New(mockserver.Config{TTFT: 123_456_789, TPOT: 12_345_678}))
		to, _ := url.Parse(model.URL)
		return perftest.Serve(t, &httputil.ReverseProxy{Transport: model.Client.Transport, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(to) }})
	}), perftest.Scenario{Load: perftest.Users(4), Requests: requests, Workload: fixtures.Synthetic(promptTokens, 2)})
	require.Len(t, r.UpstreamCalls, requests)
	stored, err := json.Marshal(r.UpstreamCalls)
	require.NoError(t, err)
	inFile, with := len(stored)/requests, liveHeap()
	r.UpstreamCalls = nil
	each := (with - liveHeap()) / requests
	runtime.KeepAlive(r)
	t.Logf("%d bytes a call in memory, and %d in a file", each, inFile)
	assert.Less(t, max(each, inFile), 200)
	assert.Greater(t, each, 100, "the calls were not what was freed")
}

func TestAResultKeepsAtMost512BytesARequest(t *testing.T) {
	const requests = 200
	refusal := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		http.Error(w, strings.Repeat("no ", 1000), http.StatusInternalServerError)
	})
	model := mockserver.Config{TTFT: ms, TPOT: ms}
	for _, c := range []struct {
		name    string
		handler http.Handler
		tokens  int
	}{{"short", mockserver.New(model), 2}, {"long", mockserver.New(model), 500}, {"failed", refusal, 2}} {
		target := perftest.Simulated(func(t testing.TB) perftest.Endpoint { return perftest.Serve(t, c.handler) })
		scenario := perftest.Scenario{Load: perftest.Users(4), Requests: requests, Workload: fixtures.Synthetic(promptTokens, c.tokens)}
		r := perftest.Run(t, target, scenario, assertions.ErrorRate().AtMost(1))
		require.Len(t, r.Requests, requests)
		with := liveHeap()
		*r = perftest.Result{}
		each := (with - liveHeap()) / requests
		t.Logf("%s: %d bytes a request", c.name, each)
		assert.LessOrEqual(t, each, 512, c.name)
		assert.Greater(t, each, 128, "the Result was not what was freed")
	}
}
