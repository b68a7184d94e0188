// Package store reads and writes results and baselines, in every format that a release has had.
package store

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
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

// A header is all of a file but its requests and calls, which are written and read one at a time.
type header struct {
	Kind   string `json:"kind"`
	Format int    `json:"format"`
	metrics.Result
	// Warnings hides the field of the Result: a file lists their texts and their kinds apart.
	Warnings     []string              `json:"warnings,omitempty"`
	WarningKinds []metrics.WarningKind `json:"warning_kinds,omitempty"`
	// The counts show when lines were lost from the middle of the file.
	RequestCount int `json:"request_count"`
	CallCount    int `json:"upstream_call_count,omitempty"`
	// These hide the fields of the Result.
	UpstreamCalls struct{} `json:"upstream_calls,omitzero"`
	Requests      struct{} `json:"requests,omitzero"`
}

// WriteResult stores r at path, whole or not at all.
func WriteResult(path string, r *metrics.Result) error {
	return atomicfile.Stream(path, func(w io.Writer) error { return encode(w, r) })
}

func encode(to io.Writer, r *metrics.Result) error {
	h := header{Kind: resultKind, Format: resultFormat, Result: finite(*r), RequestCount: len(r.Requests), CallCount: len(r.UpstreamCalls)}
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
	if len(r.UpstreamCalls) > 0 {
		err = writeList(w, "upstream_calls", r.UpstreamCalls)
	}
	err = cmp.Or(err, writeList(w, "requests", r.Requests))
	_, _ = w.WriteString("\n}\n")
	return cmp.Or(err, w.Flush())
}

// writeList writes a member of the file's object, with an item on each line.
func writeList[T any](w *bufio.Writer, key string, items []T) error {
	fmt.Fprintf(w, ",\n %q: [", key)
	for i := range items {
		line, err := json.Marshal(&items[i])
		if err != nil {
			return err
		}
		if i > 0 {
			_ = w.WriteByte(',')
		}
		_, _ = w.WriteString("\n  ")
		_, _ = w.Write(line)
	}
	_, _ = w.WriteString("\n ]")
	return nil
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
