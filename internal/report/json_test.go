package report

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"math/rand/v2"
	"path/filepath"
	"regexp"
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
	huge := passing()
	huge.Scenario.Seed, huge.Scenario.Timeout = math.MaxUint64, math.MaxInt64
	for name, r := range map[string]*metrics.Result{"failing": failing(), "no requests": {Incomplete: "refused"}, "huge": huge} {
		path := filepath.Join(t.TempDir(), "new", "r.json")
		require.NoError(t, WriteJSON(path, r), name)
		got, err := Load(path)
		require.NoError(t, err, name)
		assert.Equal(t, r, got, name)
	}
}

// The sample is never rewritten: it stands for the files that users already have.
func TestFormat1Sample(t *testing.T) {
	r, err := Load("testdata/format1.json")
	require.NoError(t, err)
	assert.Equal(t, failing().Requests, r.Requests)
	stored := r.Verdicts
	for i, v := range judged(r).Verdicts {
		assert.Equal(t, []any{stored[i].Status, stored[i].Got}, []any{v.Status, v.Got})
	}
	assert.Equal(t, metrics.Fail, stored[1].Status)
	assert.Equal(t, "200ms", stored[0].Got)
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
	whole := encoded(t, failing())
	var fields map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(whole), &fields))
	fields["added_later"] = json.RawMessage(`{"a": [1]}`)
	sorted, err := json.Marshal(fields)
	require.NoError(t, err)
	for _, s := range []string{"\uFEFF" + whole, strings.ReplaceAll(whole, "\n", "\r\n"), string(sorted)} {
		got, err := decode(strings.NewReader(s))
		require.NoError(t, err)
		assert.Equal(t, failing(), got)
	}
}

func TestLoadRefuses(t *testing.T) {
	whole := encoded(t, failing())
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
		{"\xff\xfe{\x00", "UTF-16"},
		{regexp.MustCompile(`(?m)^  \{"id":3,.*\n`).ReplaceAllString(whole, ""), "9 of its 10 requests"},
		{with(`"virtual": true`, `"virtual": true, "verdicts": []`), `"verdicts" twice`},
		{with(`"status": "fail"`, `"status": "ok"`), "not pass, fail or inconclusive"},
		{with(`"events":11`, `"events":"11"`), "request 1 of the list"},
		{with(`"events":11`, `"events":-11`), "negative count"},
		{with(`"due":0`, `"due":9000000000000000000`), "impossible time"},
		{with(`"due":0`, `"due":9000000000`), "out of order"},
		{with(`"count": `, `"count": 9999999999999`), "damaged"},
	} {
		path := write(t, filepath.Join(t.TempDir(), "r.json"), c.content)
		_, err := Load(path)
		assert.ErrorContains(t, err, c.want)
		assert.ErrorContains(t, err, path)
	}
}

func TestNoTruncatedFileLoads(t *testing.T) {
	whole := strings.TrimSpace(encoded(t, judged(runOf(1, nil))))
	for n := range len(whole) {
		_, err := decode(strings.NewReader(whole[:n]))
		require.ErrorContains(t, err, "rerun its test", "%d bytes", n)
	}
}

// showAll makes every report of a file, if it loads.
func showAll(t *testing.T, data []byte) (loaded bool) {
	r, err := decode(bytes.NewReader(data))
	if err != nil {
		return false
	}
	var s Summary
	s.add(r)
	s.runs = append(s.runs, s.runs[0])
	s.runs[0].test.Curve = "c"
	s.arrange()
	html := s.HTML()
	require.Less(t, len(html), 1<<20+100*len(data))
	require.NotRegexp(t, ` (d|c?x|c?y)="[^"]*(NaN|Inf)`, string(html))
	_, _, _ = s.Text(), s.runs[0].markdown(), BreakdownText(r)
	return true
}

func TestAbsurdValuesNeverPanic(t *testing.T) {
	whole := []byte(encoded(t, failing()))
	absurd := []string{"0", "1", "-1", "2147483647", "3000000000000000000", "-3000000000000000000", "9223372036854775807", "-9223372036854775808"}
	random, number, loaded := rand.New(rand.NewPCG(1, 2)), regexp.MustCompile(`": ?[0-9.]+`), 0
	for range 100 {
		if showAll(t, number.ReplaceAllFunc(whole, func(was []byte) []byte {
			if random.IntN(100) > 0 {
				return was
			}
			return []byte(`":` + absurd[random.IntN(len(absurd))])
		})) {
			loaded++
		}
	}
	assert.Greater(t, loaded, 15, "too few reached the reports")
}

func FuzzLoad(f *testing.F) {
	f.Add([]byte(encoded(f, failing())))
	f.Add([]byte(encoded(f, judged(runOf(1, nil)))))
	f.Fuzz(func(t *testing.T, data []byte) { showAll(t, data) })
}

func BenchmarkJSON(b *testing.B) {
	r := judged(runOf(10_000, nil))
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
