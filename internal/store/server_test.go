package store

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/perftest/metrics"
)

func TestImpossibleServerSamplesAreRefused(t *testing.T) {
	read := func(p metrics.ServerPoint) error {
		path := filepath.Join(t.TempDir(), "run.json")
		require.NoError(t, WriteResult(path, &metrics.Result{ServerState: &metrics.ServerState{Series: []metrics.ServerSeries{{Points: []metrics.ServerPoint{p}}}}}))
		_, err := ReadResult(path)
		return err
	}
	assert.NoError(t, read(metrics.ServerPoint{From: -1, To: 1, Samples: 1, Min: -3, Max: -2}), "a pooled run may start early, and a gauge be negative")
	for _, p := range []metrics.ServerPoint{{From: 2, To: 1}, {Missed: -1}, {Increase: -1}, {Min: 1}} {
		assert.ErrorContains(t, read(p), "impossible sample")
	}
}
