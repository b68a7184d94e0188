package servermetrics

import (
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

// CountsRequests reports whether the page has the counter by which [Change] tells that requests were served.
func (s Snapshot) CountsRequests() bool {
	return s.values[ttft+"_count"] != nil || s.values[outputTokens] != nil
}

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

// Change gives the means for one request between two snapshots, over all label sets.
// requests is how many the run had answered. Only llama.cpp, which does not count them, needs it.
func Change(before, after Snapshot, requests int) (*metrics.ServerMetrics, error) {
	grown, err := growth(before, after)
	if err != nil {
		return nil, err
	}
	m := &metrics.ServerMetrics{Engine: after.engine}
	counted := grown[ttft+"_count"]
	if after.engine == llamacpp {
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
		e := engines[after.engine]
		m.Requests = int(min(counted, math.MaxInt32))
		m.TTFT, m.Queue, m.Prefill, m.TPOT = mean(ttft), mean(e.queue...), mean(e.prefill...), mean(e.tpot...)
	}
	if counted <= 0 {
		return nil, ErrNoRequests
	}
	return m, nil
}

// growth compares each label set by itself, or a busy one would hide another's reset.
func growth(before, after Snapshot) (map[string]float64, error) {
	switch {
	case before.engine != after.engine:
		return nil, fmt.Errorf("the server's metrics changed from %q to %q, so %w", before.engine, after.engine, ErrRestarted)
	case before.started != 0 && after.started != 0 && math.Abs(before.started-after.started) > 1:
		return nil, errStartTime
	}
	for _, name := range slices.Sorted(maps.Keys(before.values)) {
		for labels, was := range before.values[name] {
			if after.values[name][labels] < was {
				return nil, wentDown(before.engine + ":" + name)
			}
		}
	}
	grown := map[string]float64{}
	for name, series := range after.values {
		for _, labels := range slices.Sorted(maps.Keys(series)) {
			grown[name] += series[labels] - before.values[name][labels]
		}
	}
	return grown, nil
}

// legible reports whether a counter's growth is known to 5%. llama.cpp prints six digits,
// so a short run is lost in the totals of a server that has been up for long.
func (s Snapshot) legible(name string, grown map[string]float64) bool {
	var lastDigit float64
	for _, total := range s.values[name] {
		lastDigit += math.Pow(10, math.Floor(math.Log10(total))-5)
	}
	return grown[name] >= 20*lastDigit
}

// per is 0, which means not reported, where the mean is not a time that a request could take.
func per(seconds, count float64) time.Duration {
	if mean := seconds / count; count > 0 && mean < 1e6 {
		return time.Duration(math.Round(mean * 1e9))
	}
	return 0
}
