package shard_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamslo/streamslo/fixtures"
	"github.com/streamslo/streamslo/internal/engine"
	"github.com/streamslo/streamslo/internal/shard"
	"github.com/streamslo/streamslo/perftest/metrics"
	"github.com/streamslo/streamslo/perftest/spec"
)

func TestFactsMatchThoseOfStoredShardFiles(t *testing.T) {
	e := spec.Endpoint{Price: metrics.Price{InputPerMtok: 3}}
	facts := func() shard.Facts {
		return shard.FactsOf(metrics.Test{}, engine.Scenario{Workload: fixtures.Synthetic(1, 1)}, &e)
	}
	assert.Equal(t, "{PerHour:0 OutputWeight:0 InputPerMtok:3 CachedInputPerMtok:0 OutputPerMtok:0}", facts()["Endpoint.Price"])
	assert.Empty(t, facts()["Endpoint.CacheControl"])

	e.Price.CacheWritePerMtok = 0.5
	assert.Contains(t, facts()["Endpoint.Price"], "CacheWritePerMtok:0.5")
}
