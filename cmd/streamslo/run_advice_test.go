package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/internal/gate"
)

func TestOnlyOurOwnAdviceIsReworded(t *testing.T) {
	serveModel(t)
	dir := t.TempDir()
	_, stdout, _ := call(t.Context(), "run -in 5 -out 2 -requests 2 -price-input 1 -slo no_warnings -name Endpoint.URL -label why=Scenario.Requests -o", dir)
	assert.Contains(t, stdout, "write -slo 'no_warnings(price")
	assert.Contains(t, stdout, ": Endpoint.URL, 1 user")
	assert.Contains(t, stdout, "[why=Scenario.Requests]")
	assert.Contains(t, results(t, dir)[0].Warnings[0].Text, "-price-output is not set, so output counts as free in costs and budgets")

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

// A phrase in the table would stop matching, unnoticed, as soon as its message was reworded.
func TestTheCommandTranslatesOnlyDeclaredNames(t *testing.T) {
	declared := map[string]bool{}
	for _, pkg := range []string{"perftest", "perftest/metrics", "fixtures", "assertions"} {
		paths, err := filepath.Glob(filepath.Join("../..", pkg, "*.go"))
		require.NoError(t, err)
		for _, path := range slices.DeleteFunc(paths, func(p string) bool { return strings.HasSuffix(p, "_test.go") }) {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			require.NoError(t, err)
			ast.Inspect(file, func(n ast.Node) bool {
				if name, ok := n.(*ast.Ident); ok {
					declared[name.Name] = true
				}
				_, isBody := n.(*ast.BlockStmt)
				return !isBody
			})
		}
	}
	for name := range newAdviser(new(runFlags), gate.Endpoint{}).names {
		for part := range strings.SplitSeq(name, ".") {
			assert.True(t, declared[part], "%q is not a name in the public packages", name)
		}
	}
}

func TestGoNamesBecomeFlags(t *testing.T) {
	a := newAdviser(&runFlags{prompts: "sets/Part.jsonl"}, gate.Endpoint{})
	for message, want := range map[string]string{
		"raise Scenario.Requests.":                                "raise -requests.",
		"Scenario.Workload: fixtures.Synthetic: inputTokens is 0": "-in is 0",
		"Endpoint.Body (PERFTEST_BODY) is wrong":                  "PERFTEST_BODY is wrong",
		"Endpoint.Model (PERFTEST_MODEL) is empty":                "-model (PERFTEST_MODEL) is empty",
		"use P(99.9), Min() or Confidence(0.9)":                   "use p99.9, min or @(0.9)",
		"add ErrorRate, or judge TTFT":                            "add error_rate, or judge TTFT",
		`fixtures.Prompts: sets/Part.jsonl has no "Part"`:         `-prompts: sets/Part.jsonl has no "Part"`,
		"Parts of Scenario.RequestsSoFar":                         "Parts of Scenario.RequestsSoFar",
	} {
		assert.Equal(t, want, a.reword(message))
	}
}
