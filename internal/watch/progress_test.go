package watch

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/perftest/metrics"
)

func TestProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		p := Progress(&out, 0, engine.Scenario{Requests: 9}, func() int { return 3 }, func() metrics.Spend { return metrics.Spend{Tokens: 250, USD: 0.2} })
		p.Observe(&engine.Finished{Request: new(metrics.Request), Warmup: true})
		p.(engine.Starter).Start(t.Context(), time.Now())

		p.Observe(&engine.Finished{Request: &metrics.Request{First: time.Second, Events: 1}})
		p.Observe(&engine.Finished{Request: &metrics.Request{Failure: new(metrics.Failure)}})
		time.Sleep(11 * time.Second)
		assert.NoError(t, p.Finish(t.Context(), nil))
		assert.Equal(t, "5s: 2 of 9 done, 3 in flight, 1 error, TTFT p50 now 1s, spent 250 tokens, $0.20\n"+
			"10s: 2 of 9 done, 3 in flight, 1 error, TTFT p50 now -, spent 250 tokens, $0.20\n", out.String())
	})
}
