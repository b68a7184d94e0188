package perftest_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/internal/report"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// slowToJudge keeps a run from ending, once it has left a file to say so.
type slowToJudge struct{}

func (slowToJudge) Check(*metrics.Result) metrics.Verdict {
	if path := os.Getenv("STREAMSLO_JUDGING"); path != "" && os.WriteFile(path, nil, 0o600) == nil {
		time.Sleep(time.Minute)
	}
	return metrics.Verdict{Status: metrics.Pass}
}

func TestInterruptChild(t *testing.T) {
	onlyAsChild(t)
	e := perftest.Endpoint{URL: os.Getenv("STREAMSLO_URL"), Model: "mock"}
	long := perftest.Scenario{Load: perftest.Users(1), Workload: fixtures.Synthetic(5, 2), Duration: time.Minute, Labels: map[string]string{"gpu": "none"}}
	t.Run("short", func(t *testing.T) { perftest.Run(t, e, oneRequest(2)) })
	t.Run("long", func(t *testing.T) {
		perftest.Run(t, e, long, slowToJudge{})
		_, _ = perftest.Measure(t.Context(), e, long)
		perftest.Run(t, e, long)
	})
	t.Run("later", func(t *testing.T) { t.Log("a later test began") })
}

// An interrupted child has been sent a signal during the long run's fifth request, which never ends.
type interrupted struct {
	cmd   *exec.Cmd
	out   strings.Builder
	dir   string
	posts atomic.Int64
}

func interruptChild(t *testing.T, signal os.Signal, env ...string) *interrupted {
	if runtime.GOOS == "windows" {
		t.Skip("no signals")
	}
	c, model, reached := &interrupted{dir: t.TempDir()}, mockserver.New(mockserver.Config{}), make(chan struct{})
	url := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && c.posts.Add(1) == 6 {
			close(reached)
			<-t.Context().Done()
		}
		model.ServeHTTP(w, r)
	}))
	c.cmd = exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestInterruptChild$", "-test.v")
	c.cmd.Env = append(append(os.Environ(), "STREAMSLO_CHILD=1", "GORACE=atexit_sleep_ms=0", "STREAMSLO_URL="+url, "PERFTEST_REPORT_DIR="+c.dir), env...)
	c.cmd.Stdout, c.cmd.Stderr = &c.out, &c.out
	require.NoError(t, c.cmd.Start())
	select {
	case <-reached:
	case <-time.After(time.Minute):
		t.Fatal("the child sent too little")
	}
	require.NoError(t, c.cmd.Process.Signal(signal))
	return c
}

func (c *interrupted) wait(t *testing.T) (status int, summary *report.Summary) {
	require.Error(t, c.cmd.Wait())
	summary, err := report.Gather(t.Context(), c.dir)
	require.NoError(t, err)
	assert.False(t, summary.Passed())
	return c.cmd.ProcessState.ExitCode(), summary
}

func TestASignalStopsTheRunAndKeepsItsReports(t *testing.T) {
	for name, signal := range map[string]os.Signal{"Ctrl-C": os.Interrupt, "SIGTERM": syscall.SIGTERM} {
		c := interruptChild(t, signal)
		status, summary := c.wait(t)
		assert.Equal(t, 1, status)
		assert.Contains(t, c.out.String(), "the run was cut short: 1 user, 5 requests")
		assert.Contains(t, c.out.String(), "the process was told to stop ("+name+")")
		assert.NotContains(t, c.out.String(), "a later test began")
		assert.EqualValues(t, 6, c.posts.Load(), "nothing more is sent")
		assert.Equal(t, "2 of 3 runs did not pass", summary.Outcome())
		pages, err := filepath.Glob(filepath.Join(c.dir, "*long*.html"))
		require.NoError(t, err)
		assert.Len(t, pages, 2)
	}
}

func TestASecondSignalEndsTheProcess(t *testing.T) {
	judging := filepath.Join(t.TempDir(), "judging")
	c := interruptChild(t, os.Interrupt, "STREAMSLO_JUDGING="+judging)
	require.Eventually(t, func() bool { _, err := os.Stat(judging); return err == nil }, time.Minute, 50*ms)
	time.Sleep(50 * ms) // or it could pass for an echo of the first
	require.NoError(t, c.cmd.Process.Signal(os.Interrupt))
	status, summary := c.wait(t)
	assert.Equal(t, 130, status)
	assert.Contains(t, summary.Outcome(), "never finished")
}

func TestAKilledRunIsNamed(t *testing.T) {
	_, summary := interruptChild(t, os.Kill).wait(t)
	assert.Equal(t, "1 of 2 runs did not pass, perftest.TestInterruptChild/long [gpu=none] never finished", summary.Outcome())
}

func TestACallThatEndsLeavesNoPlaceholder(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PERFTEST_REPORT_DIR", dir)
	placeholders := func() []string {
		found, _ := filepath.Glob(filepath.Join(dir, "unfinished-*"))
		return found
	}
	t.Run("sweep", func(t *testing.T) {
		perftest.Sweep(t, perftest.Simulated(func(t testing.TB) perftest.Endpoint {
			assert.Len(t, placeholders(), 1, "one stands through every step")
			return mock(steady)(t)
		}), perftest.Scenario{Workload: fixtures.Synthetic(5, 2), Requests: 4}, []perftest.Load{perftest.Users(1), perftest.Users(2)})
	})
	t.Run("skipped", func(t *testing.T) {
		perftest.Run(t, perftest.Simulated(func(t testing.TB) (e perftest.Endpoint) { t.Skip("on purpose"); return e }), oneRequest(2))
	})
	assert.Empty(t, placeholders())
}

func TestLabelsAreStoredWithoutTheKey(t *testing.T) {
	s := oneRequest(2)
	s.Labels = map[string]string{"flags": "--api-key sk-made-up-0123456789 -np 4"}
	r := perftest.Run(t, mock(steady, func(e *perftest.Endpoint) { e.APIKey = "sk-made-up-0123456789" }), s)
	assert.Equal(t, map[string]string{"flags": "--api-key [redacted] -np 4"}, r.Scenario.Labels)

	s.Labels[" "] = "x"
	_, seen := try(t, mock(steady), s)
	assert.Contains(t, seen.String(), "Scenario.Labels has an empty key")
}
