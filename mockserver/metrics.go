package mockserver

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// stats holds what /metrics serves.
type stats struct {
	waiting, running         int
	input, cached, output    int64
	stopped, atLimit, aborts int64

	ttft, tpot, queue, prefill, decode, e2e histogram
}

// bounds are the histograms' upper bounds. One set serves all, from a fast token to a long reply.
var bounds = [...]float64{
	0.001, 0.005, 0.01, 0.02, 0.025, 0.04, 0.05, 0.06, 0.08, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5,
	0.75, 1, 1.5, 2, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560,
}

type histogram struct {
	counts [len(bounds) + 1]int64
	// The sum is in integers, so that it does not depend on the order of its terms.
	seconds, nanos int64
}

func (h *histogram) observe(d time.Duration) {
	i, _ := slices.BinarySearch(bounds[:], d.Seconds())
	h.counts[i]++
	h.nanos += int64(d % time.Second)
	h.seconds += int64(d/time.Second) + h.nanos/1e9
	h.nanos %= 1e9
}

func (s *stats) start(e *Entry) {
	s.waiting--
	s.running++
	s.input += int64(e.InputTokens)
	s.cached += int64(e.CachedTokens)
}

func (s *stats) end(e *Entry, firstToken time.Time, how outcome, atLimit bool) {
	if e.Started.IsZero() {
		s.waiting--
		return
	}
	s.running--
	s.output += int64(e.OutputTokens)
	switch {
	case how != finished:
		s.aborts++
		return
	case atLimit:
		s.atLimit++
	default:
		s.stopped++
	}
	decode := e.Ended.Sub(firstToken)
	s.ttft.observe(firstToken.Sub(e.Arrived))
	s.queue.observe(e.Started.Sub(e.Arrived))
	s.prefill.observe(firstToken.Sub(e.Started))
	s.decode.observe(decode)
	s.e2e.observe(e.Ended.Sub(e.Arrived))
	if e.OutputTokens > 1 {
		s.tpot.observe(decode / time.Duration(e.OutputTokens-1))
	}
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// serveMetrics writes Prometheus's text format, under vLLM's names.
func (s *Server) serveMetrics(w http.ResponseWriter) {
	var now stats
	s.journal.update(func() { now = s.journal.stats })
	labels := `engine="0",model_name="` + labelEscaper.Replace(s.config.Model) + `"`
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	declare := func(name, kind, help string) {
		fmt.Fprintf(w, "# HELP vllm:%s %s\n# TYPE vllm:%[1]s %[3]s\n", name, help, kind)
	}
	sample := func(name, more string, value any) { fmt.Fprintf(w, "vllm:%s{%s%s} %v\n", name, labels, more, value) }

	for _, m := range []struct {
		name, kind, help string
		value            int64
	}{
		{"num_requests_running", "gauge", "Requests that hold a slot.", int64(now.running)},
		{"num_requests_waiting", "gauge", "Requests that wait for a slot.", int64(now.waiting)},
		{"prompt_tokens_total", "counter", "Prompt tokens of the requests that started.", now.input},
		{"generation_tokens_total", "counter", "Tokens generated for the requests that ended.", now.output},
		{"prefix_cache_queries_total", "counter", "Prompt tokens looked up in the prefix cache.", now.input},
		{"prefix_cache_hits_total", "counter", "Prompt tokens found in the prefix cache.", now.cached},
	} {
		declare(m.name, m.kind, m.help)
		sample(m.name, "", m.value)
	}

	declare("request_success_total", "counter", "Requests that started and ended, by how they ended.")
	sample("request_success_total", `,finished_reason="stop"`, now.stopped)
	sample("request_success_total", `,finished_reason="length"`, now.atLimit)
	sample("request_success_total", `,finished_reason="abort"`, now.aborts)

	for _, m := range []struct {
		name, help string
		*histogram
	}{
		{"time_to_first_token_seconds", "From arrival to the first token.", &now.ttft},
		{"request_time_per_output_token_seconds", "A request's mean gap between tokens.", &now.tpot},
		{"request_queue_time_seconds", "From arrival to getting a slot.", &now.queue},
		{"request_prefill_time_seconds", "From getting a slot to the first token.", &now.prefill},
		{"request_decode_time_seconds", "From the first token to the last.", &now.decode},
		{"e2e_request_latency_seconds", "From arrival to the last token.", &now.e2e},
	} {
		declare(m.name, "histogram", m.help)
		var count int64
		for i, n := range m.counts {
			count += n
			bound := "+Inf"
			if i < len(bounds) {
				bound = fmt.Sprint(bounds[i])
			}
			sample(m.name+"_bucket", `,le="`+bound+`"`, count)
		}
		sample(m.name+"_sum", "", fmt.Sprintf("%d.%09d", m.seconds, m.nanos))
		sample(m.name+"_count", "", count)
	}
}
