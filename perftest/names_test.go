package perftest_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

func mixOf(names ...string) perftest.Workload {
	var parts []fixtures.Part
	for _, name := range names {
		parts = append(parts, fixtures.Part{Name: name, Weight: 1, Workload: fixtures.Synthetic(10, 5)})
	}
	return fixtures.Mix(parts...)
}

func TestReportsHaveNoKeyInTheNameOfARunAPartOrAStage(t *testing.T) {
	const key = "madeup0123456789"
	dir := t.TempDir()
	t.Setenv("PERFTEST_REPORT_DIR", dir)
	r, seen := try(t, mock(steady, func(e *perftest.Endpoint) {
		e.APIKey, e.Body = key, map[string]any{"top_k": 4, "system": "a private prompt"}
	}), perftest.Scenario{
		Name: key, Workload: mixOf("tenant "+key, "chat"),
		Load: perftest.Stages(perftest.Stage{Name: "at " + key, Duration: 2 * time.Second, Load: perftest.Rate(5)}),
	}, assertions.TTFT().Max().Part("tenant "+key).Stage("at "+key).AtMost(time.Minute))
	require.True(t, r.Passed(), seen.String())
	assert.NotContains(t, seen.String(), key)
	assert.Regexp(t, `^system=#\w{8}, top_k=4$`, r.Target.Body)

	files, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	require.Len(t, files, 3)
	for _, path := range files {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.NotContains(t, path+string(data), key)
		if filepath.Ext(path) == ".json" {
			stored, err := perftest.LoadResult(path)
			require.NoError(t, err)
			assert.Equal(t, metrics.Pass, assertions.TTFT().Max().Part("chat").Stage("at [redacted]").AtMost(time.Minute).Check(stored).Status)
		}
	}
}

func TestAnSLOThatTheTrafficCannotMeetIsRefused(t *testing.T) {
	s := perftest.Scenario{Load: perftest.Users(1), Requests: 4, Workload: mixOf("chat", "rag")}
	embeddings := mock(steady, func(e *perftest.Endpoint) { e.API = perftest.Embeddings })
	e2e := assertions.E2E().Max()
	for want, slo := range map[string]perftest.SLO{
		`no part "caht"`:              e2e.Part("caht").AtMost(time.Minute),
		"the embeddings API has none": assertions.TTFT().Max().AtMost(time.Minute),
	} {
		_, seen := try(t, embeddings, s, slo)
		assert.True(t, seen.fatal, want)
		assert.Contains(t, seen.String(), want)
	}
	perftest.Run(t, embeddings, s, e2e.Part("chat").AtMost(time.Minute))

	s.Workload = fixtures.Uncached(workloadFunc(s.Workload.Next)) // it no longer says what its parts are
	perftest.Run(t, embeddings, s, e2e.Part("chat").AtMost(time.Minute))
}
