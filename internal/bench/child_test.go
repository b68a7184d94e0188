//go:build linux

package bench

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/examples/gateway"
	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

const (
	jobVariable  = "BENCH_JOB"
	promptTokens = 100
)

// A job is one load, sent by one of the clients.
type job struct {
	Client string
	// URL is the server of a client on the real clock, and Mock that of a simulated one.
	URL  string
	Mock mockserver.Config

	Users            int
	Rate             float64 // if set, the loop is open
	Requests, Tokens int
	Timeout          time.Duration
	Cold, AtOnce     bool
	// PlainReads hides the client's sockets behind a net.Conn, so that it reads them as net does.
	PlainReads bool
	Trace      string
	// Proxy puts the example gateway before the mock, and Meter a meter.
	Proxy, Meter bool
	// Record, if set, says whether a gateway's calls are recorded.
	Record *bool

	Nice        int    // how far it yields to other processes
	Spinners    int    // goroutines that compete for the core
	Descriptors uint64 // a limit on open files
	KeepResult  bool
	ReportTo    string
}

type report struct {
	CPU, Wall     time.Duration
	PeakMB        float64
	Tokens        int
	TTFTP50       time.Duration
	TTFTP99       time.Duration
	E2EP50        time.Duration
	SimulatedTime time.Duration
	Result        *perftest.Result
}

func (r report) perToken(d time.Duration) float64 { return float64(d) / float64(r.Tokens) }

// A client sends a job's load. What it returns is called after the clocks have stopped.
type client func(*testing.T, job) func(*report)

var clients = map[string]client{
	"streamslo": live, "simulated": simulated, "mock": mockAlone,
	"drain": closedLoop(drain), "go-openai": closedLoop(goOpenAI), "pipe": barePipe,
}

// TestChild does a job for another process. That gives each measurement its own
// CPU time and peak memory, and a benchmark the *testing.T that virtual time needs.
func TestChild(t *testing.T) {
	if os.Getenv(jobVariable) == "" {
		t.Skip("run by the benchmarks")
	}
	var j job
	require.NoError(t, json.Unmarshal([]byte(os.Getenv(jobVariable)), &j))
	if j.Descriptors > 0 {
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: j.Descriptors, Max: j.Descriptors}))
	}
	for range j.Spinners {
		go func() {
			for ctx := t.Context(); ctx.Err() == nil; { //nolint:revive // spinning is its job
			}
		}()
	}

	cpu, began := cpuTime(t), time.Now()
	fill := clients[j.Client](t, j)
	r := report{CPU: cpuTime(t) - cpu, Wall: time.Since(began), PeakMB: peakMB(t)}
	fill(&r)

	data, err := json.Marshal(r)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(j.ReportTo, data, 0o600))
}

func cpuTime(t *testing.T) time.Duration {
	var used syscall.Rusage
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &used))
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// peakMB avoids getrusage, whose peak starts from the parent's.
func peakMB(t *testing.T) float64 {
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(t, err)
	kb, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	require.NoError(t, err)
	return kb * 1024 / 1e6
}

func (j job) scenario(t *testing.T) perftest.Scenario {
	if j.Trace != "" {
		return fixtures.Trace(t, j.Trace)
	}
	load := perftest.Users(j.Users)
	if j.Rate > 0 {
		load = perftest.Rate(j.Rate)
	}
	if j.Cold {
		load = load.ColdConnections()
	}
	if j.AtOnce {
		load = load.StartAtOnce()
	}
	return perftest.Scenario{Load: load, Requests: j.Requests, Timeout: j.Timeout, Workload: fixtures.Synthetic(promptTokens, j.Tokens)}
}

func live(t *testing.T, j job) func(*report) {
	e := perftest.Endpoint{URL: j.URL}
	if j.PlainReads {
		e.Client = &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			c, err := new(net.Dialer).DialContext(ctx, network, addr)
			return struct{ net.Conn }{c}, err
		}}}
	}
	result, err := perftest.Measure(t.Context(), e, j.scenario(t))
	if j.KeepResult && result != nil {
		return func(r *report) { r.Result = result }
	}
	require.NoError(t, err)
	return summary(t, result)
}

func simulated(t *testing.T, j job) func(*report) {
	target := perftest.Simulated(func(t testing.TB) perftest.Endpoint {
		model := perftest.Serve(t, mockserver.New(j.Mock))
		if j.Meter {
			model = perftest.Meter(t, model)
		}
		if !j.Proxy {
			return model
		}
		app := perftest.Serve(t, gateway.New(model.URL, model.Client))
		if j.Meter {
			app.Upstreams = []perftest.Endpoint{model}
		}
		return app
	})
	if j.Record == nil {
		return summary(t, perftest.Run(t, target, j.scenario(t)))
	}
	var result *perftest.Result
	synctest.Test(t, func(t *testing.T) {
		e := target(t)
		if !*j.Record { // Measure knows of no test, and so of none of its servers
			e = perftest.Endpoint{URL: e.URL, Model: e.Model, Client: e.Client}
		}
		var err error
		result, err = perftest.Measure(t.Context(), e, j.scenario(t))
		require.NoError(t, err)
		require.Equal(t, *j.Record, len(result.UpstreamCalls) > 0)
	})
	return summary(t, result)
}

func summary(t *testing.T, result *perftest.Result) func(*report) {
	return func(r *report) {
		for i := range result.Requests {
			q := &result.Requests[i]
			require.Nil(t, q.Failure)
			r.Tokens, r.SimulatedTime = r.Tokens+q.Events, max(r.SimulatedTime, q.Done)
		}
		r.TTFTP50, r.TTFTP99 = read(t, result, assertions.TTFT().P(50)), read(t, result, assertions.TTFT().P(99))
		r.E2EP50 = read(t, result, assertions.E2E().P(50))
	}
}

func read[T time.Duration | float64](t testing.TB, r *perftest.Result, s assertions.Stat[T]) T {
	v, err := s.Of(r)
	require.NoError(t, err)
	return v
}
