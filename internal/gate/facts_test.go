package gate

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamslo/streamslo/perftest/metrics"
)

func TestFactsMatchThoseOfStoredShardFiles(t *testing.T) {
	e := Endpoint{Price: metrics.Price{InputPerMtok: 3}}
	assert.Equal(t, "{PerHour:0 OutputWeight:0 InputPerMtok:3 CachedInputPerMtok:0 OutputPerMtok:0}", e.facts()["Endpoint.Price"])
	assert.Empty(t, e.facts()["Endpoint.CacheControl"])

	e.Price.CacheWritePerMtok = 0.5
	assert.Contains(t, e.facts()["Endpoint.Price"], "CacheWritePerMtok:0.5")
}
