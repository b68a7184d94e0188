package perftest_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/internal/report"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const (
	shardKey   = "sk-only-for-the-shards"
	shardCount = 3
)

// shardScenario is uneven on purpose: neither its users nor its requests divide by three.
func shardScenario(name string) perftest.Scenario {
	sizes := fixtures.Varied(fixtures.Uniform(5, 40), fixtures.Uniform(2, 9))
	s := perftest.Scenario{Load: perftest.Users(4), Workload: fixtures.SharedPrefix(1, 32, sizes), Requests: 22, Warmup: 5, Seed: 7}
	if name == "open" {
		s.Load, s.Workload = perftest.Poisson(300), fixtures.Conversation(fixtures.Uniform(1, 3), s.Workload, sizes)
	}
	return s
}

// TestShardChild is what a user would write. Each subtest sends 27 requests, with its warm-up.
func TestShardChild(t *testing.T) {
	onlyAsChild(t)
	for _, name := range []string{"closed", "open"} {
		t.Run(name, func(t *testing.T) {
			e := perftest.FromEnv(t)
			if name == "closed" {
				e.Budget.Requests = 27
			}
			limit, err := time.ParseDuration(cmp.Or(os.Getenv("SHARD_LIMIT"), "1h"))
			require.NoError(t, err)
			// No shard has the ten requests that a p90 needs.
			slos := []perftest.SLO{assertions.E2E().P(90).AtMost(limit)}
			if path := os.Getenv("SHARD_BASELINE"); path != "" {
				slos = append(slos, assertions.E2E().P(50).NoWorseThan(path, 0.5))
			}
			r := perftest.Run(t, e, shardScenario(name), slos...)
			t.Logf("went on with %d requests", len(r.Requests))
		})
	}
}

// A shardRig is a server, and a directory in which to run shards against it.
type shardRig struct {
	t    *testing.T
	dir  string
	env  []string
	mock *mockserver.Server

	mu     sync.Mutex
	bodies []string // of every request, probes included
	onPost func(*http.Request)
}

func newShardRig(t *testing.T, env ...string) *shardRig {
	rig := &shardRig{t: t, dir: t.TempDir(), mock: mockserver.New(mockserver.Config{TTFT: ms, APIKey: shardKey})}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("X-Merge"), "the merge sends nothing")
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		rig.mu.Lock()
		rig.bodies = append(rig.bodies, string(body))
		hook := rig.onPost
		rig.mu.Unlock()
		if hook != nil && r.Method == http.MethodPost {
			hook(r)
		}
		rig.mock.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	rig.env = append([]string{"PERFTEST_URL=" + server.URL, "PERFTEST_REPORT_DIR=" + rig.dir, "PERFTEST_SHARD_WAIT=1m"}, env...)
	return rig
}

func (rig *shardRig) heard() int {
	rig.mu.Lock()
	defer rig.mu.Unlock()
	return len(rig.bodies)
}

// shards runs them all, each with its own addition to the environment if one is given.
func (rig *shardRig) shards(subtests string, own ...string) (outs [shardCount]string, codes [shardCount]int) {
	var running sync.WaitGroup
	for i := range shardCount {
		env := append(slices.Clone(rig.env), "PERFTEST_API_KEY="+shardKey, fmt.Sprintf("PERFTEST_SHARD=%d/%d", i, shardCount))
		if i < len(own) {
			env = append(env, own[i])
		}
		running.Go(func() { outs[i], codes[i] = child(rig.t, env, "-test.run=^TestShardChild$/"+subtests, "-test.v") })
	}
	running.Wait()
	return outs, codes
}

func (rig *shardRig) merge(subtests string, wantCode int, env ...string) string {
	rig.t.Helper()
	// Its requests would be marked. Counting them would not do: those of a shard that was stopped may still be arriving.
	out, code := child(rig.t, slices.Concat(rig.env, env, []string{"PERFTEST_SHARD=merge", `PERFTEST_HEADERS={"X-Merge":"1"}`}), "-test.run=^TestShardChild$/"+subtests, "-test.v")
	assert.Equal(rig.t, wantCode, code, out)
	return out
}

func (rig *shardRig) results(pattern string) (all []*perftest.Result) {
	paths, _ := filepath.Glob(filepath.Join(rig.dir, pattern))
	for _, path := range paths {
		r, err := perftest.LoadResult(path)
		require.NoError(rig.t, err)
		all = append(all, r)
	}
	return all
}

func (rig *shardRig) summaryPasses() bool {
	summary, err := report.Gather(rig.t.Context(), rig.dir)
	require.NoError(rig.t, err)
	return summary.Passed()
}

func TestShards(t *testing.T) {
	t.Parallel()
	var running sync.WaitGroup // they mostly wait, so -parallel need not limit them
	for name, f := range map[string]func(*testing.T){
		"send the unsharded schedule": shardSchedule, "are judged by the merge": shardJudged, "keep to one budget": shardBudget,
		"bill an hour once": shardHourly, "must match": shardMismatch, "store their results when stopped": shardStopped,
	} {
		running.Go(func() { t.Run(name, f) })
	}
	running.Wait()
}

func shardSchedule(t *testing.T) {
	rig := newShardRig(t)
	outs, codes := rig.shards(".")
	require.Zero(t, codes, outs)
	for _, out := range outs {
		assert.Contains(t, out, "--- SKIP: TestShardChild/open")
		assert.NotContains(t, out, "went on")
	}
	assert.False(t, rig.summaryPasses())
	assert.Equal(t, 2, strings.Count(rig.merge(".", 0), "went on with 22 requests"))
	assert.True(t, rig.summaryPasses())

	log := rig.mock.Log()
	require.Len(t, log, 2*27)
	for at, name := range []string{"closed", "open"} {
		whole := perftest.Run(t, mock(mockserver.Config{TTFT: ms}), shardScenario(name))
		merged := rig.results("*" + name + "*.json")
		require.Len(t, merged, 1)
		planned := func(q *metrics.Request) string {
			var due time.Duration // the others are due when a reply has ended
			if name == "open" && q.Turn == 0 {
				due = q.Due
			}
			return fmt.Sprint(q.ID, q.Turn, due, q.InputTokens, q.OutputTokens)
		}
		assert.Equal(t, each(whole, planned), each(merged[0], planned))
		assert.Equal(t, whole.Scenario, merged[0].Scenario)
		assert.Equal(t, whole.Spend, merged[0].Spend)

		prefixes := map[string]bool{}
		for _, entry := range log[at*27+5 : at*27+27] {
			prefixes[strings.Join(strings.Fields(entry.Prompt)[:20], " ")] = true
		}
		assert.Len(t, prefixes, 1, "one salt")
	}
	files, _ := filepath.Glob(filepath.Join(rig.dir, "shards/*/*/*"))
	require.NotEmpty(t, files)
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.NotContains(t, string(data), shardKey)
	}
	assert.Contains(t, rig.merge("open", 1), "they have been merged")
}

func shardJudged(t *testing.T) {
	baseline := filepath.Join(t.TempDir(), "baseline.json")
	rig := newShardRig(t, "SHARD_LIMIT=1ns")
	outs, codes := rig.shards("closed")
	require.Zero(t, codes, outs)
	assert.Contains(t, rig.merge("closed", 1, "PERFTEST_MODEL=other"), "another Endpoint.Model than this merge")
	assert.Contains(t, rig.merge("open", 1), "no shard of this test")
	assert.Contains(t, rig.merge("closed", 1, "PERFTEST_URL="), "PERFTEST_URL")
	assert.Regexp(t, `1 of 1 SLO (failed|inconclusive): 4 users, 22 requests`, rig.merge("closed", 1))

	outs, codes = rig.shards("closed")
	require.Zero(t, codes, "a merged directory serves again: %s", outs)
	// A busy machine may not write a baseline, so the exit code can be either.
	out, _ := child(t, append(rig.env, "PERFTEST_SHARD=merge", "PERFTEST_UPDATE=1", "SHARD_LIMIT=1h", "SHARD_BASELINE="+baseline), "-test.run=^TestShardChild$/closed", "-test.v")
	if !strings.Contains(out, "baseline not written: the generator") {
		assert.FileExists(t, baseline, out)
	}
}

func shardBudget(t *testing.T) {
	rig := newShardRig(t, "PERFTEST_BUDGET_REQUESTS=40")
	outs, codes := rig.shards(".")
	assert.Equal(t, [shardCount]int{1, 1, 1}, codes)
	assert.Contains(t, outs[0], "the budget ran out")
	assert.Len(t, rig.mock.Log(), 40)
	rig.merge("closed", 0)
	assert.Contains(t, rig.merge("open", 1), "the run was cut short")

	rig = newShardRig(t, "PERFTEST_BUDGET_REQUESTS=2")
	outs, _ = rig.shards("open")
	for _, out := range outs {
		assert.Contains(t, out, "too few for 3 shards")
	}
	assert.Zero(t, rig.heard())
}

func shardHourly(t *testing.T) {
	// A dollar a second. Each request reserves the 5 minutes of its timeout, which three times over would not fit.
	rig := newShardRig(t, "PERFTEST_PRICE_PER_HOUR=3600", "PERFTEST_BUDGET_USD=800")
	began := time.Now()
	outs, codes := rig.shards("closed")
	lasted := time.Since(began)
	require.Zero(t, codes, outs)
	rig.merge("closed", 0)
	r := rig.results("*.json")[0]
	assert.Equal(t, 3600.0, r.Target.Price.PerHour)
	assert.LessOrEqual(t, r.Spend.USD, lasted.Seconds())
	assert.GreaterOrEqual(t, r.Spend.USD, r.Requests[21].Done.Seconds())
}

func shardMismatch(t *testing.T) {
	for odd, want := range map[string]string{
		"PERFTEST_API=completions":   "another Endpoint.API",
		"PERFTEST_BUDGET_REQUESTS=9": "another PERFTEST_BUDGET",
		"PERFTEST_SHARD=0/2":         "another number of shards",
		"PERFTEST_LOG=all":           `PERFTEST_LOG is "all"`,
	} {
		rig := newShardRig(t)
		outs, codes := rig.shards("open", odd)
		assert.Equal(t, [shardCount]int{1, 1, 1}, codes)
		assert.Contains(t, outs[2], want)
		assert.Contains(t, rig.merge("open", 1), want)
		assert.Zero(t, rig.heard())
	}
}

func shardStopped(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no SIGTERM")
	}
	rig := newShardRig(t, "PERFTEST_API_KEY="+shardKey)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	rig.mu.Lock()
	rig.onPost = func(r *http.Request) {
		if rig.heard() > 20 {
			stop()
			<-r.Context().Done()
		}
	}
	rig.mu.Unlock()
	cmd := exec.CommandContext(ctx, os.Args[0], "-test.run=^TestShardChild$/closed")
	cmd.Env = slices.Concat(os.Environ(), rig.env, []string{"STREAMSLO_CHILD=1", "PERFTEST_SHARD=0/1"})
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	require.Error(t, cmd.Run())
	assert.False(t, cmd.ProcessState.Success())
	assert.Contains(t, rig.merge("closed", 1), "SIGTERM")
	assert.GreaterOrEqual(t, len(rig.results("*.json")[0].Requests), 21-2-5, "all that were heard, less the probes and the warm-up")
}
