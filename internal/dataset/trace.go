package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"
)

// A Row is one request of a trace.
type Row struct {
	At            time.Duration
	Input, Output int
	Part          string
	// Blocks names the input's first blocks of BlockTokens. The last may be cut short.
	Blocks []uint64
}

// A Trace is the requests to replay, in the order of their times.
type Trace struct {
	Rows  []Row
	Notes Notes
	// Format says what the file and its times were taken for.
	Format string
}

// TraceOptions say how to read a trace. The zero value takes it as it is.
type TraceOptions struct {
	From, To   time.Duration // keep [From, To) after the earliest request; a To of 0 is the end
	Speedup    float64
	Context    int // at most this many tokens in a request and its reply; at least 2
	TimeUnit   time.Duration
	PartColumn string
}

// ReadTrace reads a whole trace. It holds only the rows inside the window.
func ReadTrace(f File, o TraceOptions) (*Trace, error) {
	// The window is placed from the earliest row, which is nearly always the first.
	p := tracePass{file: f, options: o, earliest: math.MaxInt64}
	if err := p.read(); err != nil {
		return nil, err
	}
	if p.misplaced {
		p = tracePass{file: f, options: o, earliest: p.earliest}
		if err := p.read(); err != nil {
			return nil, err
		}
	}
	switch {
	case p.usable == 0:
		return nil, f.at(0, fmt.Errorf("the trace has no requests%v", p.Notes))
	case len(p.Rows) == 0:
		return nil, f.at(0, fmt.Errorf("none of the %d requests is in the window: choose one inside the trace's %v", p.usable, p.latest-p.earliest))
	}

	t := &p.Trace
	byTime := func(a, b Row) int { return cmp.Compare(a.At, b.At) }
	if !slices.IsSortedFunc(t.Rows, byTime) {
		slices.SortStableFunc(t.Rows, byTime)
	}
	for i := range t.Rows {
		row := &t.Rows[i]
		row.At = row.At - p.earliest - o.From
		if o.Speedup != 0 && o.Speedup != 1 {
			at := math.Round(float64(row.At) / o.Speedup)
			if at > maxInstant {
				return nil, f.at(0, fmt.Errorf("a speed-up of %v makes the trace last over a century: give a larger one", o.Speedup))
			}
			row.At = time.Duration(at)
		}
		if len(row.Blocks) > blocksIn(row.Input) {
			t.Notes.add("requests with more hash_ids than their input has blocks", 1)
		}
		if o.Context > 0 && row.Input+row.Output > o.Context {
			t.Notes.add(fmt.Sprintf("requests clipped to %d tokens", o.Context), 1)
			// The reply sets how long a request runs, so the prompt gives way first, down to half of the context.
			row.Output = min(row.Output, max(o.Context-row.Input, o.Context/2))
			row.Input = o.Context - row.Output
		}
		row.Blocks = row.Blocks[:min(len(row.Blocks), blocksIn(row.Input))]
	}
	return t, nil
}

// A tracePass is one reading of the file.
type tracePass struct {
	Trace
	file    File
	options TraceOptions

	usable           int
	earliest, latest time.Duration
	misplaced        bool // the window moved after rows were tested against it
}

func (p *tracePass) read() error {
	s, err := p.file.open()
	if err != nil {
		return err
	}
	defer s.Close()
	p.Notes, p.latest = Notes{}, math.MinInt64
	records, err := s.records(p.Notes)
	if err != nil {
		return err
	}
	switch r := records.(type) {
	case *lineReader:
		return s.at(s.line, errPromptsNotTrace)
	case *tableReader:
		if err := checkTraceColumns(r.header); err != nil {
			return s.at(s.line-1, err)
		}
	}
	rows := rowReader{
		clock:      clock{style: styleOf(p.file, records), unit: p.options.TimeUnit, notes: p.Notes},
		partColumn: p.options.PartColumn,
		parts:      map[string]string{},
		maxParts:   s.limit().parts,
	}
	for {
		rec, err := records.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		row, err := rows.row(rec.fields)
		if err == nil {
			err = p.add(row)
		}
		if err != nil {
			return s.at(rec.line, err)
		}
	}
	if err := rows.clock.rounding.err(); err != nil {
		return s.at(0, err)
	}
	p.Format = strings.TrimSpace(fmt.Sprintf("%s %s, %v", rows.clock.format.name, records.syntax(), &rows.clock))
	return nil
}

func (p *tracePass) add(row Row) error {
	switch {
	case row.Output == 0:
		p.Notes.add("skipped failed requests (no output tokens)", 1)
		return nil
	case row.Input == 0:
		p.Notes.add("skipped requests with no input tokens", 1)
		return nil
	}
	from, to := p.options.From, p.options.To
	if row.At < p.earliest {
		p.misplaced = p.usable > 0 && (from != 0 || to != 0)
		p.earliest = row.At
	}
	p.latest = max(p.latest, row.At)
	p.usable++
	switch at := row.At - p.earliest; {
	case p.misplaced: // this pass now only looks for the earliest row
	case at < from || to != 0 && at >= to:
		p.Notes.add("requests outside the window", 1)
	case len(p.Rows) == p.file.limit().rows:
		return fmt.Errorf("the trace has more than the limit of %d requests: take a part of it with fixtures.Window", len(p.Rows))
	default:
		p.Rows = append(p.Rows, row)
	}
	return nil
}
