package perftest

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/internal/budget"
	"github.com/streamslo/streamslo/perftest/metrics"
)

func TestProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		price := Price{OutputPerMtok: 1000}
		rn := &runner{link: &link{Endpoint: Endpoint{Price: price}}, scenario: Scenario{Requests: 9}, account: budget.Open(price, 0)}
		w := &watcher{progress: &out}
		stop := w.start(rn)

		rn.sending.Store(3)
		require.NoError(t, rn.account.Settle(budget.Hold{}, 50, 0, 200))
		w.finished(&metrics.Request{First: time.Second, Events: 1})
		w.finished(&metrics.Request{Failure: new(metrics.Failure)})
		time.Sleep(11 * time.Second)
		stop(nil)
		assert.Equal(t, "5s: 2 of 9 done, 3 in flight, 1 error, TTFT p50 now 1s, spent 250 tokens, $0.20\n"+
			"10s: 2 of 9 done, 3 in flight, 1 error, TTFT p50 now -, spent 250 tokens, $0.20\n", out.String())
	})
}
