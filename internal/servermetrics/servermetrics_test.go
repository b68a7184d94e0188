package servermetrics

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamslo/streamslo/mockserver"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const ms = time.Millisecond

func change(before, after string, requests int) (*metrics.ServerMetrics, error) {
	h := NewHistory(nil, nil)
	h.Start([]byte(before))
	h.End(time.Second, []byte(after))
	return h.Change(requests)
}

func histogram(name, labels string, sum float64, count int) string {
	return fmt.Sprintf("# TYPE %s histogram\n%[1]s_bucket{%s,le=\"+Inf\"} %[4]d\n%[1]s_sum{%[2]s} %[3]v\n%[1]s_count{%[2]s} %[4]d.0\n", name, labels, sum, count)
}

func llama(prompt, seconds, tokens string) string {
	return "# TYPE llamacpp:prompt_seconds_total counter\nllamacpp:prompt_seconds_total " + prompt + "\nllamacpp:tokens_predicted_seconds_total " + seconds +
		"\nllamacpp:tokens_predicted_total " + tokens + "\nllamacpp:prompt_tokens_seconds -nan\n"
}

const (
	vllmTTFT = "vllm:time_to_first_token_seconds"
	zero     = `engine="0"`
	odd      = `engine="1",model_name="a} \"b\" 7\\"`
)

func TestChange(t *testing.T) {
	for name, c := range map[string]struct {
		before, after string
		want          metrics.ServerMetrics
	}{
		"label sets are summed, and a new one starts at zero": {
			histogram(vllmTTFT, zero, 100, 50),
			histogram(vllmTTFT, zero, 100.1, 51) + histogram(vllmTTFT, odd, 0.9, 3) +
				histogram("vllm:time_per_output_token_seconds", zero, 9, 100) + histogram("vllm:request_time_per_output_token_seconds", zero, 0.08, 4),
			metrics.ServerMetrics{Engine: "vllm", Requests: 4, TTFT: 250 * ms, TPOT: 20 * ms},
		},
		"a fresh SGLang": {
			"# TYPE sglang:num_queue_reqs gauge\n",
			histogram("sglang:time_to_first_token_seconds", zero, 1, 4) + histogram("sglang:inter_token_latency_seconds", zero, 4, 400) +
				histogram("sglang:queue_time_seconds", `tp_rank="0"`, 0.2, 4) + histogram("sglang:queue_time_seconds", `tp_rank="1"`, 0.2, 4),
			metrics.ServerMetrics{Engine: "sglang", Requests: 4, TTFT: 250 * ms, Queue: 50 * ms, TPOT: 10 * ms},
		},
		"underscores, timestamps and CRLF": {
			"sglang_time_to_first_token_seconds_count 0 1700000000\r\n",
			"sglang_time_to_first_token_seconds_count\t2 1700000009\r\nsglang_time_to_first_token_seconds_sum 5e-1 1700000009",
			metrics.ServerMetrics{Engine: "sglang", Requests: 2, TTFT: 250 * ms},
		},
		"llama.cpp": {
			llama("0", "0", "0"), llama("0.4", "3.96", "400"),
			metrics.ServerMetrics{Engine: "llamacpp", Prefill: 100 * ms, TPOT: 10 * ms},
		},
		"llama.cpp's six digits lose a short run": {
			llama("12345.6", "5", "1.23457e+07"), llama("12345.9", "9", "1.23461e+07"),
			metrics.ServerMetrics{Engine: "llamacpp"},
		},
	} {
		got, err := change(c.before, c.after, 4)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, *got, name)
	}
}

func TestChangeRefuses(t *testing.T) {
	before := "process_start_time_seconds 1.7e+09\n" + histogram(vllmTTFT, zero, 10, 5) + histogram(vllmTTFT, odd, 10, 5)
	for _, c := range []struct{ after, want string }{
		{before, "no request during the run"},
		{histogram(vllmTTFT, zero, 90, 45) + histogram(vllmTTFT, odd, 1, 1), "went down, so it restarted"},
		{histogram(vllmTTFT, zero, 90, 45), "went down"},
		{"process_start_time_seconds 1.8e+09\n" + histogram(vllmTTFT, zero, 90, 45) + histogram(vllmTTFT, odd, 90, 45), "start time changed"},
		{llama("1", "1", "1"), `changed from "vllm" to "llamacpp"`},
	} {
		_, err := change(before, c.after, 4)
		assert.ErrorContains(t, err, c.want)
	}
	_, err := change(llama("1", "1", "9"), llama("1", "1", "9"), 4)
	assert.ErrorContains(t, err, "no request during the run")
}

func TestAPageThatCannotServe(t *testing.T) {
	for body, want := range map[string]string{
		"":                            "no metrics of vLLM",
		"<html>not found</html>":      "no metrics of vLLM",
		"go_goroutines 7\n":           "no metrics of vLLM",
		"\n" + vllmTTFT + `_sum{a="b`: "not a counter",
		vllmTTFT + "_sum ?":           "not a counter",
		vllmTTFT + "_sum NaN":         "not a counter",
		vllmTTFT + "_sum -1":          "not a counter",
		"vllm:a 1\nsglang:b 2":        "both vllm and sglang",
	} {
		_, err := change(body, body, 1)
		assert.ErrorContains(t, err, want, body)
	}
}

func TestAgainstTheMock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := mockserver.New(mockserver.Config{TTFT: 200 * ms, TPOT: 20 * ms, Slots: 1})
		call := func(method, path string, body io.Reader) string {
			w := httptest.NewRecorder()
			server.ServeHTTP(w, httptest.NewRequest(method, path, body))
			assert.Equal(t, http.StatusOK, w.Code)
			return w.Body.String()
		}
		before := call("GET", "/metrics", nil)
		for range 2 {
			go call("POST", "/v1/completions", strings.NewReader(`{"model":"m","prompt":"hi","max_tokens":11,"stream":true}`))
		}
		time.Sleep(time.Minute)
		got, err := change(before, call("GET", "/metrics", nil), 2)
		require.NoError(t, err)
		// The second request waits 400ms for the first.
		assert.Equal(t, []time.Duration{200 * ms, 200 * ms, 400 * ms, 20 * ms},
			[]time.Duration{got.Queue.Round(ms), got.Prefill.Round(ms), got.TTFT.Round(ms), got.TPOT.Round(ms)})
	})
}

func FuzzChange(f *testing.F) {
	f.Add(histogram(vllmTTFT, odd, 1, 1), histogram(vllmTTFT, odd, 2, 3))
	f.Add(llama("1", "1", "9"), llama("2", "3", "99"))
	f.Fuzz(func(t *testing.T, before, after string) {
		if m, err := change(before, after, 3); err == nil {
			assert.GreaterOrEqual(t, min(m.Queue, m.Prefill, m.TTFT, m.TPOT, time.Duration(m.Requests)), time.Duration(0))
		}
	})
}
