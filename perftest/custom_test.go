package perftest_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
	"github.com/streamslo/streamslo/perftest/metrics"
)

type neverGood struct{ assertions.Baseline }

func (neverGood) Check(*perftest.Result) metrics.Verdict {
	return metrics.Verdict{Status: metrics.Fail}
}

func TestUpdatingDoesNotSkipAnSLOsOwnCheck(t *testing.T) {
	t.Setenv("PERFTEST_UPDATE", "1")
	path := filepath.Join(t.TempDir(), "b.json")
	_, seen := try(t, mock(steady), oneRequest(5), neverGood{assertions.TTFT().Max().NoWorseThan(path, 0)})
	assert.True(t, seen.failed)
	assert.NoFileExists(t, path)
}

func TestAnSLOThatIsAskedEarlySeesTheWholeScenario(t *testing.T) {
	s := scenario(perftest.Stages(perftest.Stage{Name: "only", Duration: 10 * time.Second, Load: perftest.Rate(10)}), 0, 5)
	r, seen := try(t, mock(withFaults(steady, mockserver.Fault{Kind: mockserver.Status})), s, sloFunc(func(r *perftest.Result) metrics.Verdict {
		return metrics.Verdict{Status: metrics.Pass, Name: r.Scenario.Stages[0] + r.Target.Model[:1] + r.Test.Name[:1]}
	}))
	assert.Contains(t, seen.String(), "the first 10 requests all failed")
	assert.Equal(t, metrics.IncompleteFailures, r.IncompleteReason)
}

func TestAnSLOMayHaveAnyName(t *testing.T) {
	for _, name := range []string{"Run", "Failed requests"} {
		_, seen := try(t, mock(steady), oneRequest(5), sloFunc(func(*perftest.Result) metrics.Verdict {
			return metrics.Verdict{Status: metrics.Fail, Name: name}
		}))
		assert.Contains(t, seen.String(), "1 of 1 SLO failed: 1 user")
	}
}

func TestWarningsAndCutRunsCarryTheirKinds(t *testing.T) {
	short := steady
	short.ReplyTokens = 2
	r, _ := try(t, mock(short, func(e *perftest.Endpoint) { e.Budget.Requests = 3 }), scenario(perftest.Users(1), 5, 50))
	require.Len(t, r.Warnings, 1)
	assert.Equal(t, []metrics.WarningKind{metrics.WarningShortOutput}, warningKinds(r))
	assert.Equal(t, metrics.IncompleteBudget, r.IncompleteReason)
}
