package perftest_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest"
)

func BenchmarkChild(b *testing.B) {
	onlyAsChild(b)
	c := mockserver.Config{TTFT: ms, TPOT: ms}
	var budget perftest.Budget
	switch os.Getenv("CASE") {
	case "second repetition fails":
		c = withFaults(c, mockserver.Fault{Kind: mockserver.Status, Requests: []int{9}})
	case "budget":
		budget.Requests = 6
	case "simulated":
		perftest.Bench(b, mock(c), oneRequest(1))
	}
	e := perftest.Serve(b, mockserver.New(c))
	e.Price, e.Budget = perftest.Price{PerHour: 1}, budget
	s := scenario(perftest.Users(2), 4, 5)
	s.Timeout = time.Minute
	if os.Getenv("CASE") == "key in the name" {
		e.APIKey, s.Name = "madeup0123456789", "as madeup0123456789"
	}
	perftest.Bench(b, e, s)
}

func TestBench(t *testing.T) {
	bench := func(name string) (string, int) {
		return child(t, []string{"CASE=" + name}, "-test.run=^$", "-test.bench=^BenchmarkChild$", "-test.benchtime=2x", "-test.count=3")
	}
	out, code := bench("")
	assert.Zero(t, code, out)
	for _, unit := range []string{"p90-ttft-ns", "p50-tpot-ns", "max-stall-ns", "tok/s", `\$/Mtok`} {
		assert.Regexp(t, `(?m)(^BenchmarkChild/2_users(-\d+)? *\t +2\t.* [\d.]+ `+unit+`(\t.*)?\n){3}`, out)
	}
	assert.NotContains(t, out, "Unit ")

	out, _ = bench("key in the name")
	assert.Contains(t, out, "BenchmarkChild/as_[redacted]")
	assert.NotContains(t, out, "madeup")

	for name, want := range map[string]string{
		"second repetition fails": `(?s)bench_test.go:\d+: 1 of 8 requests failed.*measured:\s+TTFT p50`,
		"budget":                  "the budget ran out",
		"simulated":               `Bench\(b, stack\(b\)`,
	} {
		out, code := bench(name)
		assert.Equal(t, 1, code, name)
		assert.Regexp(t, want, out)
	}
}
