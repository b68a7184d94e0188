package report

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/internal/store"
	"github.com/streamslo/streamslo/perftest/metrics"
)

func encoded(t testing.TB, r *metrics.Result) string {
	path := filepath.Join(t.TempDir(), "r.json")
	require.NoError(t, store.WriteResult(path, r))
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestTheFormat1SampleIsJudgedAsItWas(t *testing.T) {
	r, err := store.ReadResult("../store/testdata/format1.json")
	require.NoError(t, err)
	assert.Equal(t, failing().Requests, r.Requests)
	assert.Equal(t, Message(failing()), Message(r))
	assert.Equal(t, Message(r), Message(judged(r)))
}

// showAll makes every report of a file, if it loads.
func showAll(t *testing.T, data []byte) (loaded bool) {
	r, err := store.ReadResult(write(t, filepath.Join(t.TempDir(), "r.json"), string(data)))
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
