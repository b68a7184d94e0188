package servermetrics

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
)

// maxWatched bounds the values that a restartWatch keeps.
const maxWatched = 10_000

// A restartWatch looks in successive pages for a sign that they are not from one process.
type restartWatch struct {
	started float64
	// counts holds the counters' last values, by name and labels.
	counts map[string]float64
	err    error
}

func (w *restartWatch) see(p page) {
	if v := p.matching(Selector{name: "process_start_time_seconds"}); v != nil {
		w.started = cmp.Or(w.started, v[0].value)
		if math.Abs(v[0].value-w.started) > 1 {
			w.err = errStartTime
		}
	}
	if w.counts == nil {
		w.counts = map[string]float64{}
	}
	for _, name := range slices.Sorted(maps.Keys(p.values)) {
		// The declared type is not enough: some versions of llama.cpp declare an average as a counter.
		rises := strings.HasSuffix(name, "_total") || strings.HasSuffix(name, "_seconds_count")
		if !rises || !p.isCounter(name, true) || !metricName.MatchString(name) {
			continue
		}
		now := map[string]float64{}
		for _, v := range p.matching(Selector{name: name}) {
			now[name+" "+v.labels] += v.value
		}
		for key, value := range now {
			was, known := w.counts[key]
			if known && value < was && w.err == nil {
				w.err = wentDown(name)
			}
			if known || len(w.counts) < maxWatched {
				w.counts[key] = value
			}
		}
	}
}
