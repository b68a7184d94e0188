package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLeaderboard(t *testing.T) {
	dir := t.TempDir()
	rank := func(flags string) (int, string) {
		var out strings.Builder
		status := run(t.Context(), append(strings.Fields("leaderboard "+flags), dir), &out, &out)
		return status, out.String()
	}
	status, out := rank("")
	assert.Equal(t, 1, status)
	assert.Contains(t, out, "no collection was read")

	require.NoError(t, os.CopyFS(dir, os.DirFS("../../internal/leaderboard/testdata")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "torn.json"), []byte("{"), 0o600))
	for _, c := range []struct {
		flags  string
		status int
		want   string
	}{
		{"extra", 2, "give one directory"},
		{"-concurrency 3", 2, "give -concurrency 2, 20 or 50"},
		{"-metric ttft", 2, "give one of ttft-p50, "},
		{"-clock wall", 2, "give real or virtual"},
		{"-days 0", 2, "-days is 0"},
		{"-until 3/2/2026", 2, "YYYY-MM-DD"},
		{"-o " + filepath.Join(dir, "format1.json"), 2, "names a JSON file"},
		{"-until 2026-03-01", 1, "change -clock or -until"},
		{"-until 2026-03-07", 1, "the latest is from 2026-03-02 09:30 UTC"},
		{"-until 2026-03-02 -clock virtual", 1, "no collection on the virtual clock"},
		{"-until 2026-03-07 -days 6", 0, "380ms"},
		{"-until 2026-03-02 -metric throughput-p50", 0, "~56.25 tok/s"},
		{"-until 2026-03-02 -concurrency 20", 0, "left out of 1 collection: status 429"},
		{"-until 2026-03-02 -concurrency 20 -tokens 1000", 0, "cut short in 1 collection"},
		{"-until 2026-03-02 -concurrency 50", 0, "this cell was not run in 1 collection"},
		{"-until 2026-03-06", 0, "torn.json: it is damaged"},
	} {
		status, out := rank(c.flags)
		assert.Equal(t, c.status, status, c.flags)
		assert.Contains(t, out, c.want)
	}
	page, err := os.ReadFile(filepath.Join(dir, "leaderboard.html"))
	require.NoError(t, err)
	assert.Contains(t, string(page), "380ms")
	assert.Contains(t, string(page), "torn.json")
}
