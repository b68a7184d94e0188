package store

import (
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/perftest/metrics"
)

func encoded(t testing.TB, r *metrics.Result) string {
	var b strings.Builder
	require.NoError(t, encode(&b, r))
	return b.String()
}

func TestResultsLoadBackEqual(t *testing.T) {
	huge := sample(t)
	huge.Scenario.Seed, huge.Scenario.Timeout = math.MaxUint64, math.MaxInt64
	for name, r := range map[string]*metrics.Result{"failing": sample(t), "no requests": {Incomplete: "refused"}, "huge": huge} {
		path := filepath.Join(t.TempDir(), "new", "r.json")
		require.NoError(t, WriteResult(path, r), name)
		got, err := ReadResult(path)
		require.NoError(t, err, name)
		assert.Equal(t, r, got, name)
	}
}

// sample is never rewritten: it stands for the files that users already have.
func sample(t testing.TB) *metrics.Result {
	r, err := ReadResult("testdata/format1.json")
	require.NoError(t, err)
	return r
}

func TestReasonsAreStoredBesideTheirText(t *testing.T) {
	r := &metrics.Result{
		Incomplete: "no money", IncompleteReason: metrics.IncompleteBudget,
		Warnings: []metrics.Warning{{Kind: metrics.WarningShortOutput, Text: "short"}},
		Verdicts: []metrics.Verdict{{Name: "Run", Reason: metrics.ReasonCutShort, Subject: metrics.SubjectRun}},
	}
	file := strings.Join(strings.Fields(encoded(t, r)), "")
	for _, want := range []string{`"incomplete_reason":"budget"`, `"warning_kinds":["short-output"]`, `"reason":"cut-short"`, `"subject":"run"`} {
		assert.Contains(t, file, want)
	}
	got, err := decode(strings.NewReader(encoded(t, r)))
	require.NoError(t, err)
	assert.Equal(t, r, got)
}

func TestOlderFilesGetTheirSubjects(t *testing.T) {
	got, err := decode(strings.NewReader(encoded(t, &metrics.Result{Verdicts: []metrics.Verdict{
		{Name: "Run", Got: "3", Want: "4"},
		{Name: "Run", Got: "cut short", Want: "complete"},
		{Name: "Failed requests", Got: "2", Want: "none"},
	}})))
	require.NoError(t, err)
	for i, want := range []metrics.Subject{"", metrics.SubjectRun, metrics.SubjectFailures} {
		assert.Equal(t, want, got.Verdicts[i].Subject)
	}
}

func TestNumbersThatJSONLacksAreDropped(t *testing.T) {
	r := &metrics.Result{Verdicts: []metrics.Verdict{{Name: "own", Metric: "TTFT", Limit: math.Inf(1)}}}
	r.Target.Price.PerHour, r.Scenario.Rate = math.NaN(), math.Inf(1)
	got, err := decode(strings.NewReader(encoded(t, r)))
	require.NoError(t, err)
	assert.Equal(t, &metrics.Result{Verdicts: []metrics.Verdict{{Name: "own"}}}, got)
	assert.Equal(t, "TTFT", r.Verdicts[0].Metric, "the caller's Result is left alone")
}

func TestLoadTakesWhatToolsDoToJSON(t *testing.T) {
	whole := encoded(t, sample(t))
	var fields map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(whole), &fields))
	fields["added_later"] = json.RawMessage(`{"a": [1]}`)
	sorted, err := json.Marshal(fields)
	require.NoError(t, err)
	for _, s := range []string{"\uFEFF" + whole, strings.ReplaceAll(whole, "\n", "\r\n"), string(sorted)} {
		got, err := decode(strings.NewReader(s))
		require.NoError(t, err)
		assert.Equal(t, sample(t), got)
	}
}

func TestLoadRefuses(t *testing.T) {
	whole := encoded(t, sample(t))
	with := func(old, replacement string) string {
		require.Contains(t, whole, old)
		return strings.Replace(whole, old, replacement, 1)
	}
	for _, c := range []struct{ content, want string }{
		{"", "cut short: copy it again"},
		{whole[:len(whole)/2+3], "rerun its test"},
		{whole + whole, "more follows the result"},
		{with(`"format": 1`, `"format": 2`), "format 2, and this version reads format 1: upgrade streamslo"},
		{`{"kind":"streamslo-result","format":2,"requests":{"columns":[]}}`, "upgrade streamslo"},
		{with(`"format": 1,`, ""), "no format version"},
		{`{"kind":"streamslo-baseline","format":1,"requests":3}`, `it is a "streamslo-baseline", not a result`},
		{`{"name":"package"}`, "not a streamslo result"},
		{`[1]`, "not a streamslo result"},
		{`{"kind":"streamslo-result","format":1}`, `it has no "scenario"`},
		{"<html>", "damaged"},
		{"\xff\xfe{\x00", "cut short"},
		{regexp.MustCompile(`(?m)^  \{"id":3,.*\n`).ReplaceAllString(whole, ""), "9 of its 10 requests"},
		{with(`"virtual": true`, `"virtual": true, "verdicts": []`), `"verdicts" twice`},
		{with(`"status": "fail"`, `"status": "ok"`), "not pass, fail or inconclusive"},
		{with(`"events":11`, `"events":"11"`), "request 1 of the list"},
		{with(`"events":11`, `"events":-11`), "negative count"},
		{with(`"due":0`, `"due":9000000000000000000`), "impossible time"},
		{with(`"due":0`, `"due":9000000000`), "out of order"},
		{with(`"count": `, `"count": 9999999999999`), "damaged"},
	} {
		path := filepath.Join(t.TempDir(), "r.json")
		require.NoError(t, os.WriteFile(path, []byte(c.content), 0o666))
		_, err := ReadResult(path)
		assert.ErrorContains(t, err, c.want)
		assert.ErrorContains(t, err, path)
	}
}

func TestNoTruncatedFileLoads(t *testing.T) {
	whole := strings.TrimSpace(encoded(t, &metrics.Result{Requests: sample(t).Requests[:1]}))
	for n := range len(whole) {
		_, err := decode(strings.NewReader(whole[:n]))
		require.ErrorContains(t, err, "rerun its test", "%d bytes", n)
	}
}

func BenchmarkJSON(b *testing.B) {
	r := sample(b)
	r.Requests = slices.Repeat(r.Requests, 1000)
	data := encoded(b, r)
	for name, f := range map[string]func() error{
		"write":     func() error { return encode(io.Discard, r) },
		"marshal":   func() error { return json.NewEncoder(io.Discard).Encode(r) },
		"load":      func() error { _, err := decode(strings.NewReader(data)); return err },
		"unmarshal": func() error { return json.Unmarshal([]byte(data), new(metrics.Result)) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, f())
			}
		})
	}
}
