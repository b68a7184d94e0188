package servermetrics

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/streamslo/streamslo/perftest/metrics"
)

const (
	ttft = "time_to_first_token_seconds"

	llamacpp      = "llamacpp"
	promptSeconds = "prompt_seconds_total"
	outputSeconds = "tokens_predicted_seconds_total"
	outputTokens  = "tokens_predicted_total"
)

// ErrRestarted is the error for pages that cannot all be from one process.
var ErrRestarted = errors.New("it restarted during the run, or the URL reaches more than one replica: give one replica's /metrics")

var errStartTime = fmt.Errorf("the server's start time changed, so %w", ErrRestarted)

func wentDown(counter string) error {
	return fmt.Errorf("the server's counter %s went down, so %w", counter, ErrRestarted)
}

// ErrNoRequests is the error for a page that did not count the run's requests.
var ErrNoRequests = errors.New("the server's metrics show no request during the run: give the /metrics of the server that answered")

// engines names each server's histograms. Where versions differ, the newest name is first.
var engines = map[string]struct{ queue, prefill, tpot []string }{
	"vllm": {
		queue:   []string{"request_queue_time_seconds"},
		prefill: []string{"request_prefill_time_seconds"},
		tpot:    []string{"request_time_per_output_token_seconds", "time_per_output_token_seconds"},
	},
	"sglang": {
		queue: []string{"queue_time_seconds"},
		tpot:  []string{"inter_token_latency_seconds", "time_per_output_token_seconds"},
	},
	llamacpp: {}, // it has only counters
}

func wanted(engine, name string) bool {
	if engine == llamacpp {
		return name == promptSeconds || name == outputSeconds || name == outputTokens
	}
	histogram, ok := strings.CutSuffix(name, "_sum")
	if !ok {
		histogram, ok = strings.CutSuffix(name, "_count")
	}
	e := engines[engine]
	return ok && (histogram == ttft || slices.Contains(slices.Concat(e.queue, e.prefill, e.tpot), histogram))
}

// counters are those of a page that Change reads, by their name without the engine's prefix and then by their labels.
type counters map[string]map[string]float64

func (p page) counters() (engine string, all counters, err error) {
	all = counters{}
	// A server that has had no request yet may have declared its metrics and nothing more.
	names := slices.AppendSeq(slices.Collect(maps.Keys(p.types)), maps.Keys(p.values))
	slices.Sort(names)
	for _, metric := range slices.Compact(names) {
		own, name := split(metric)
		engine = cmp.Or(engine, own)
		if own != engine && own != "" {
			return "", nil, fmt.Errorf("the page has metrics of both %s and %s: give one server's own /metrics", own, engine)
		}
		for _, v := range p.values[metric] {
			if own == "" || !wanted(own, name) {
				break
			}
			if !(v.value >= 0) {
				return "", nil, fmt.Errorf("%s is not a counter in Prometheus's text format: check the URL, and any proxy before it", metric)
			}
			if all[name] == nil {
				all[name] = map[string]float64{}
			}
			all[name][v.labels] += v.value
		}
	}
	if engine == "" {
		return "", nil, ErrOtherServer
	}
	return engine, all, nil
}

// growth compares each label set by itself, or a busy one would hide another's reset.
func (c counters) growth(before counters) (map[string]float64, error) {
	for _, name := range slices.Sorted(maps.Keys(before)) {
		for labels, was := range before[name] {
			if c[name][labels] < was {
				return nil, wentDown(name)
			}
		}
	}
	grown := map[string]float64{}
	for name, series := range c {
		for _, labels := range slices.Sorted(maps.Keys(series)) {
			grown[name] += series[labels] - before[name][labels]
		}
	}
	return grown, nil
}

// legible reports whether a counter's growth is known to 5%. llama.cpp prints six digits,
// so a short run is lost in the totals of a server that has been up for long.
func (c counters) legible(name string, grown map[string]float64) bool {
	var lastDigit float64
	for _, total := range c[name] {
		lastDigit += math.Pow(10, math.Floor(math.Log10(total))-5)
	}
	return grown[name] >= 20*lastDigit
}

// CountsRequests reports whether the last page has the counter by which Change tells that requests were served.
func (h *History) CountsRequests() bool {
	_, after, _ := h.after.counters()
	return after[ttft+"_count"] != nil || after[outputTokens] != nil
}

// Change gives the means for one request from the first page to the last, over all label sets.
// requests is how many the run had answered. Only llama.cpp, which does not count them, needs it.
func (h *History) Change(requests int) (*metrics.ServerMetrics, error) {
	was, before, beforeErr := h.before.counters()
	engine, after, afterErr := h.after.counters()
	grown, err := after.growth(before)
	if was != engine {
		err = fmt.Errorf("the server's metrics changed from %q to %q, so %w", was, engine, ErrRestarted)
	}
	if err := cmp.Or(h.restart.err, beforeErr, afterErr, err); err != nil {
		return nil, err
	}
	m := &metrics.ServerMetrics{Engine: engine}
	counted := grown[ttft+"_count"]
	if engine == llamacpp {
		counted = min(float64(requests), grown[outputTokens])
		if after.legible(promptSeconds, grown) {
			m.Prefill = per(grown[promptSeconds], float64(requests))
		}
		if after.legible(outputSeconds, grown) && after.legible(outputTokens, grown) {
			// A reply's first token is part of its prefill.
			m.TPOT = per(grown[outputSeconds], grown[outputTokens]-float64(requests))
		}
	} else {
		mean := func(histograms ...string) time.Duration {
			for _, h := range histograms {
				if grown[h+"_count"] > 0 {
					return per(grown[h+"_sum"], grown[h+"_count"])
				}
			}
			return 0
		}
		e := engines[engine]
		m.Requests = int(min(counted, math.MaxInt32))
		m.TTFT, m.Queue, m.Prefill, m.TPOT = mean(ttft), mean(e.queue...), mean(e.prefill...), mean(e.tpot...)
	}
	if counted <= 0 {
		return nil, ErrNoRequests
	}
	return m, nil
}

// per is 0, which means not reported, where the mean is not a time that a request could take.
func per(seconds, count float64) time.Duration {
	if mean := seconds / count; count > 0 && mean < 1e6 {
		return time.Duration(math.Round(mean * 1e9))
	}
	return 0
}

// ErrOtherServer is the error for a page from none of the servers that are known.
var ErrOtherServer = errors.New("the page has no metrics of vLLM, SGLang or llama.cpp: " +
	"give the model server's own /metrics, and start SGLang with --enable-metrics or llama.cpp with --metrics")

// split takes either separator, because exporters that forbid colons write an underscore.
func split(metric string) (engine, name string) {
	if i := strings.IndexAny(metric, ":_"); i > 0 {
		if _, known := engines[metric[:i]]; known {
			return metric[:i], metric[i+1:]
		}
	}
	return "", ""
}
