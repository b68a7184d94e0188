// Package servermetrics reads what vLLM, SGLang and llama.cpp say of a run in their Prometheus metrics.
package servermetrics

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/streamslo/streamslo/internal/text"
)

// A Snapshot is a server's counters at one moment.
type Snapshot struct {
	engine string
	// values holds each counter, by its name without the engine's prefix and then by its labels.
	values map[string]map[string]float64
	// started is when the server's process began, or 0 if it does not say.
	started float64
}

// ErrOtherServer is the error for a page from none of the servers that are known.
var ErrOtherServer = errors.New("the page has no metrics of vLLM, SGLang or llama.cpp: " +
	"give the model server's own /metrics, and start SGLang with --enable-metrics or llama.cpp with --metrics")

// Parse reads a page in Prometheus's text format. Lines that [Change] has no use for are not checked.
func Parse(body []byte) (Snapshot, error) {
	s := Snapshot{values: map[string]map[string]float64{}}
	n := 0
	for line := range strings.Lines(strings.TrimPrefix(string(body), "\uFEFF")) {
		n++
		if err := s.read(strings.TrimSpace(line)); err != nil {
			return Snapshot{}, fmt.Errorf("line %d of the server's metrics: %w", n, err)
		}
	}
	if s.engine == "" {
		return Snapshot{}, ErrOtherServer
	}
	return s, nil
}

func (s *Snapshot) read(line string) error {
	// A server that has had no request yet may have declared its metrics and nothing more.
	line, declaration := strings.CutPrefix(line, "# TYPE ")
	end := strings.IndexAny(line+" ", "{ \t")
	if line[:end] == "process_start_time_seconds" && !declaration {
		_, s.started, _ = sample(line[end:])
		return nil
	}
	engine, name := split(line[:end])
	switch {
	case engine == "":
		return nil
	case s.engine != "" && s.engine != engine:
		return fmt.Errorf("it has metrics of both %s and %s: give one server's own /metrics", s.engine, engine)
	}
	s.engine = engine
	if declaration || !wanted(engine, name) {
		return nil
	}
	labels, value, ok := sample(line[end:])
	if !ok {
		return fmt.Errorf("%q is not a counter in Prometheus's text format: check the URL, and any proxy before it", text.Cut(line, 120))
	}
	if s.values[name] == nil {
		s.values[name] = map[string]float64{}
	}
	s.values[name][labels] += value
	return nil
}

// split takes either separator, because exporters that forbid colons write an underscore.
func split(metric string) (engine, name string) {
	if i := strings.IndexAny(metric, ":_"); i > 0 {
		if _, known := engines[metric[:i]]; known {
			return metric[:i], metric[i+1:]
		}
	}
	return "", ""
}

// sample is number for a counter, which is never negative.
func sample(s string) (labels string, value float64, ok bool) {
	if labels, value, ok = number(s); !ok || value < 0 {
		return "", 0, false
	}
	return labels, value, true
}

// number reads what follows a metric's name: any labels, the value, and any timestamp.
func number(s string) (labels string, value float64, ok bool) {
	s = strings.TrimSpace(s)
	if strings.HasPrefix(s, "{") {
		end := labelsEnd(s)
		if end < 0 {
			return "", 0, false
		}
		labels, s = s[1:end], s[end+1:]
	}
	fields := strings.Fields(s)
	if len(fields) == 0 {
		return "", 0, false
	}
	value, err := strconv.ParseFloat(fields[0], 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return "", 0, false
	}
	return labels, value, true
}

func labelsEnd(s string) int {
	quoted := false
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] == '\\':
			i++
		case s[i] == '"':
			quoted = !quoted
		case s[i] == '}' && !quoted:
			return i
		}
	}
	return -1
}
