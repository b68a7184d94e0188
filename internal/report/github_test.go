package report

import (
	"io"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/internal/judge"
	"github.com/streamslo/streamslo/perftest/metrics"
)

func github(t *testing.T, before string, runs ...*metrics.Result) (stdout, added string) {
	path := write(t, filepath.Join(t.TempDir(), "summary"), before)
	var out strings.Builder
	for _, r := range runs {
		require.NoError(t, GitHub(&out, path, r))
	}
	added, kept := strings.CutPrefix(read(t, path), before)
	require.True(t, kept)
	return out.String(), added
}

func TestGitHubAnnotatesWhatDidNotPass(t *testing.T) {
	stdout, added := github(t, "earlier", failing())
	assert.Equal(t, "\n"+viewOf(failing()).markdown(), added)
	message, ok := strings.CutPrefix(stdout, "\n::error file=gateway/chat_test.go,line=31,title=TestChat::")
	require.True(t, ok, stdout)
	assert.Equal(t, Message(failing())+"\n", strings.NewReplacer("%0A", "\n", "%25", "%").Replace(message))

	stdout, added = github(t, "", passing())
	assert.Empty(t, stdout)
	assert.Contains(t, added, "2 SLOs passed")

	explored := failing()
	explored.Test.Exploratory = true
	stdout, added = github(t, "", explored)
	assert.Empty(t, stdout+added)

	stdout, _ = github(t, "", judge.AttachVerdicts(&metrics.Result{Incomplete: "refused"}, nil))
	assert.Contains(t, stdout, "::error title=Run::the run was cut short")
}

func TestAnnotationIsOneCommand(t *testing.T) {
	line := annotation(hostileRun())
	assert.NotRegexp(t, "[\r\n\x1b]|##\\[", line)
	properties, _, _ := strings.Cut(strings.TrimPrefix(line, "::error "), "::")
	assert.Regexp(t, `^file=[^,]*%250A,line=1,title=[^,]*$`, properties)
}

func TestAnnotationOutlivesABrokenSummary(t *testing.T) {
	var out strings.Builder
	assert.ErrorContains(t, GitHub(&out, filepath.Join(t.TempDir(), "missing", "summary"), failing()), "GITHUB_STEP_SUMMARY")
	assert.Contains(t, out.String(), "::error ")
	assert.NoError(t, GitHub(io.Discard, "", failing()))
}

func TestSummaryKeepsRoomForFailures(t *testing.T) {
	_, added := github(t, strings.Repeat("x", 600<<10), passing(), failing())
	assert.Equal(t, "\n✅ Run TestChat: 2 SLOs passed\n\n"+viewOf(failing()).markdown(), added)
}

func TestConcurrentWritersStayUnderTheLimit(t *testing.T) {
	for before, check := range map[int]func(added string){
		0: func(added string) { assert.Equal(t, strings.Repeat("\n"+viewOf(failing()).markdown(), 16), added) },
		summaryLimit - 4096 - 200: func(added string) {
			assert.Equal(t, 1, strings.Count(added, "summary is full"))
			assert.Less(t, len(added), 4096)
		},
	} {
		path := write(t, filepath.Join(t.TempDir(), "summary"), strings.Repeat("x", before))
		var wg sync.WaitGroup
		for range 16 {
			wg.Go(func() { assert.NoError(t, GitHub(io.Discard, path, failing())) })
		}
		wg.Wait()
		check(read(t, path)[before:])
	}
}
