package workload

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/streamslo/streamslo/internal/dataset"
	"github.com/streamslo/streamslo/internal/load"
	"github.com/streamslo/streamslo/internal/seed"
	"github.com/streamslo/streamslo/internal/setting"
	"github.com/streamslo/streamslo/internal/text"
	"github.com/streamslo/streamslo/perftest/spec"
)

// ReadTrace returns the scenario that replays a file, and a line that says what was read.
func ReadTrace[O ~func(*FileConfig) error](path string, opts []O) (s spec.Scenario, summary string, err error) {
	c, err := configure(setting.Trace, path, opts)
	if err != nil {
		return s, "", err
	}
	trace, err := dataset.ReadTrace(c.File, c.Trace)
	if err != nil {
		return s, "", err
	}
	at := make([]time.Duration, len(trace.Rows))
	var in, out int64
	for i, row := range trace.Rows {
		at[i] = row.At
		in += int64(row.Input)
		out += int64(row.Output)
	}
	summary = fmt.Sprintf("%s (%s): %s over %v, %d tokens in, %d out%v",
		path, trace.Format, text.Count(len(at), "request"), at[len(at)-1].Round(time.Millisecond), in, out, trace.Notes)
	return spec.Scenario{Name: filepath.Base(path), Load: load.As[spec.Load](load.Shape{Listed: true, Times: at}), Workload: traceRows{trace.Rows, trace.BlockSize}}, summary, nil
}

// traceRows starts over when it runs out, as it may under another load.
type traceRows struct {
	rows      []dataset.Row
	blockSize int
}

func (w traceRows) Next(d spec.Draw) (spec.Request, error) {
	row := w.rows[d.Index%len(w.rows)]
	if d.Warmup {
		row.Blocks = nil // a row's blocks may be its whole prompt
	}
	// Each lap has new blocks, or all but the first would be served from the cache.
	blockKey := seed.Mix(keyBlock, d.Salt, uint64(d.Index/len(w.rows)))
	b, left := newText(row.Input), row.Input
	for _, id := range row.Blocks {
		n := min(left, w.blockSize)
		b = appendText(b, n, blockKey, id)
		left -= n
	}
	b = appendText(b, left, seed.Mix(keyPrompt, d.Salt), Serial(d))
	r := userRequest(finishText(b), row.Input, row.Output)
	r.Part = row.Part
	return r, nil
}
