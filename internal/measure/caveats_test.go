package measure

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/perftest/metrics"
)

func caveatsOf(t *testing.T, s Stat, target metrics.Target, q metrics.Request) (bool, error) {
	sc, err := newScope(s, &metrics.Result{Target: target, Requests: []metrics.Request{q}})
	require.NoError(t, err)
	return sc.caveats()
}

func TestEmbeddingsHaveOnlyStatisticsThatNeedNoOutput(t *testing.T) {
	target, q := metrics.Target{API: "embeddings", Price: metrics.Price{InputPerMtok: 1}}, metrics.Request{InputTokens: 9}
	for _, m := range []*Metric{E2E, RequestRate, InputTokens, InputTokensPerSec, TotalTokensPerSec, CostPerMtokIn, ErrorRate} {
		estimated, err := caveatsOf(t, m.Stat(Total), target, q)
		assert.NoError(t, err, m.Name)
		assert.False(t, estimated, m.Name)
	}
	for _, s := range []Stat{
		TTFT.P(50), ITL.P(50), NTPOT.P(50), OutputTokens.Stat(Max), OutputTokensPerSec.Stat(Total), CostPerMtokOut.Stat(Total),
		{Metric: Goodput, Limits: []Limit{{Metric: TTFT}}},
	} {
		_, err := caveatsOf(t, s, target, q)
		assert.ErrorContains(t, err, "the embeddings API has none", s.Name())
	}
	target.API = "chat"
	_, err := caveatsOf(t, CostPerMtokIn.Stat(Total), target, q)
	assert.ErrorContains(t, err, "their length is unknown")
}

func TestACostIsAnEstimateOnlyIfWritesHaveNoPrice(t *testing.T) {
	estimated := func(m *Metric, p metrics.Price, written int32) bool {
		is, err := caveatsOf(t, m.Stat(Total), metrics.Target{Price: p}, metrics.Request{InputTokens: 9, OutputTokens: 1, CacheWriteTokens: written})
		require.NoError(t, err)
		return is
	}
	list := metrics.Price{InputPerMtok: 1}
	assert.True(t, estimated(CostPerMtokOut, list, 5))
	assert.False(t, estimated(CostPerMtokOut, list, 0))
	assert.False(t, estimated(InputTokensPerSec, list, 5))
	assert.False(t, estimated(CostPerMtokOut, metrics.Price{InputPerMtok: 1, CacheWritePerMtok: 2}, 5))
	assert.False(t, estimated(CostPerMtokOut, metrics.Price{PerHour: 1}, 5))
}
