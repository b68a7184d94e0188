// Package store reads and writes results and baselines, in every format that a release has had.
package store

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"math"
	"slices"

	"github.com/streamslo/streamslo/internal/atomicfile"
	"github.com/streamslo/streamslo/perftest/metrics"
)

const (
	resultKind   = "streamslo-result"
	resultFormat = 1
)

// A header is all of a file but its requests, which are written and read one at a time.
type header struct {
	Kind   string `json:"kind"`
	Format int    `json:"format"`
	metrics.Result
	// Warnings hides the field of the Result: a file lists their texts and their kinds apart.
	Warnings     []string              `json:"warnings,omitempty"`
	WarningKinds []metrics.WarningKind `json:"warning_kinds,omitempty"`
	// RequestCount shows when lines were lost from the middle of the file.
	RequestCount int `json:"request_count"`
	// Requests hides the field of the Result.
	Requests struct{} `json:"requests,omitzero"`
}

// WriteResult stores r at path, whole or not at all.
func WriteResult(path string, r *metrics.Result) error {
	return atomicfile.Stream(path, func(w io.Writer) error { return encode(w, r) })
}

func encode(to io.Writer, r *metrics.Result) error {
	h := header{Kind: resultKind, Format: resultFormat, Result: finite(*r), RequestCount: len(r.Requests)}
	for _, w := range r.Warnings {
		h.Warnings, h.WarningKinds = append(h.Warnings, w.Text), append(h.WarningKinds, w.Kind)
	}
	head, err := json.MarshalIndent(h, "", " ")
	if err != nil {
		return err
	}
	// A bufio.Writer keeps its first error for Flush.
	w := bufio.NewWriterSize(to, 1<<16)
	_, _ = w.Write(bytes.TrimSuffix(head, []byte("\n}")))
	_, _ = w.WriteString(",\n \"requests\": [")
	for i := range r.Requests {
		line, err := json.Marshal(&r.Requests[i])
		if err != nil {
			return err
		}
		if i > 0 {
			_ = w.WriteByte(',')
		}
		_, _ = w.WriteString("\n  ")
		_, _ = w.Write(line)
	}
	_, _ = w.WriteString("\n ]\n}\n")
	return w.Flush()
}

// finite drops the numbers that JSON cannot hold. A run that was refused for one still leaves its file.
func finite(r metrics.Result) metrics.Result {
	drop := func(x *float64) bool {
		bad := math.IsNaN(*x) || math.IsInf(*x, 0)
		if bad {
			*x = 0
		}
		return bad
	}
	p := &r.Target.Price
	for _, x := range []*float64{
		&r.Scenario.Rate, &r.Scenario.CancelShare, &r.Spend.USD,
		&p.PerHour, &p.OutputWeight, &p.InputPerMtok, &p.CachedInputPerMtok, &p.CacheWritePerMtok, &p.OutputPerMtok,
	} {
		drop(x)
	}
	r.Verdicts = slices.Clone(r.Verdicts)
	for i := range r.Verdicts {
		if drop(&r.Verdicts[i].Limit) {
			r.Verdicts[i].Metric = ""
		}
	}
	return r
}
