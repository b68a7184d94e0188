package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyOurOwnAdviceIsReworded(t *testing.T) {
	serveModel(t)
	dir := t.TempDir()
	_, stdout, _ := call(t.Context(), "run -in 5 -out 2 -requests 2 -price-input 1 -slo no_warnings -name Endpoint.URL -label why=Scenario.Requests -o", dir)
	assert.Contains(t, stdout, "write -slo 'no_warnings(price")
	assert.Contains(t, stdout, ": Endpoint.URL, 1 user")
	assert.Contains(t, stdout, "[why=Scenario.Requests]")
	assert.Contains(t, results(t, dir)[0].Warnings, "-price-output is not set, so output counts as free in costs and budgets")

	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "bad Endpoint.Model", http.StatusBadRequest)
	}))
	defer refusing.Close()
	for _, flags := range []string{"-requests 20", "-requests 2 -warmup 1"} {
		_, stdout, _ = call(t.Context(), "run -model m "+flags+" -url", refusing.URL)
		assert.Contains(t, stdout, "bad Endpoint.Model")
		assert.NotContains(t, stdout, "bad -model")
	}
}

func TestAKeyInTheNameIsNotWritten(t *testing.T) {
	serveModel(t)
	dir := t.TempDir()
	status, stdout, _ := call(t.Context(), "run -in 5 -out 2 -requests 2 -name "+madeUpKey+" -o", dir)
	require.Zero(t, status)
	assert.NotContains(t, stdout, madeUpKey)
	assert.Equal(t, "[redacted]", results(t, dir)[0].Scenario.Name)
}

func TestASweepsMarkerNamesNoLoad(t *testing.T) {
	m, dir := serveModel(t), t.TempDir()
	names := make(chan string, 100)
	m.onPost = func(n int64, _ *http.Request) bool {
		if entries, _ := os.ReadDir(dir); n == 1 && len(entries) == 1 {
			names <- entries[0].Name()
		}
		return true
	}
	call(t.Context(), "run -in 5 -out 2 -requests 2 -users 1,2 -o", dir)
	require.Len(t, names, 1)
	assert.Regexp(t, `^unfinished-streamslo-run-\w+\.json$`, <-names)
}

func TestCompareAfterOneLoadOfASweepIsRunAgain(t *testing.T) {
	serveModel(t)
	a, b := t.TempDir(), t.TempDir()
	const run = "run -in 5 -out 2 -requests 8 "
	call(t.Context(), run+"-users 1,2 -o", a)
	call(t.Context(), run+"-users 2 -o", a)
	call(t.Context(), run+"-users 1,2 -ignore-eos -o", b)
	_, stdout, _ := call(t.Context(), "compare", a, b, "-o", filepath.Join(t.TempDir(), "out"))
	assert.NotContains(t, stdout, "No partner")
	assert.Regexp(t, `Runs +2 +1`, stdout)
	assert.Regexp(t, `Body +- +ignore_eos=true`, stdout)
}
