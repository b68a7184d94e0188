package perftest_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/streamslo/streamslo/assertions"
	"github.com/streamslo/streamslo/perftest/metrics"
)

// The counter ends higher than it began, so only the samples in between show the restart.
func TestARestartThatShowsOnlyInACounter(t *testing.T) {
	for _, restart := range []time.Duration{10 * time.Second, time.Hour} {
		r, _ := try(t, strained(time.Hour, func(w http.ResponseWriter, at time.Duration) bool {
			n := int(at.Seconds())
			if at >= restart {
				n = int((at - restart).Seconds())
			}
			fmt.Fprintf(w, "vllm:time_to_first_token_seconds_count %d\nvllm:time_to_first_token_seconds_sum %[1]d\nvllm:num_requests_waiting 0\n", n)
			return true
		}), twoStages, assertions.ServerQueue().Max().AtMost(1))
		if restart == time.Hour {
			assert.True(t, r.Passed())
			assert.NotNil(t, r.Server)
			assert.Empty(t, r.Warnings)
			continue
		}
		assert.Equal(t, metrics.Inconclusive, r.Verdicts[0].Status)
		assert.Contains(t, r.Verdicts[0].Detail, "it restarted")
		assert.Nil(t, r.Server)
		assert.Equal(t, []metrics.WarningKind{metrics.WarningServerMetrics}, warningKinds(r))
	}
}
