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

	"github.com/streamslo/streamslo/internal/setting"
)

// A Row is one request of a trace.
type Row struct {
	At            time.Duration
	Input, Output int
	Part          string
	// Blocks names the input's first blocks of Trace.BlockSize tokens. The last may be cut short.
	Blocks []uint64
}

// A Trace is the requests to replay, in the order of their times.
type Trace struct {
	Rows  []Row
	Notes Notes
	// Format says what the file and its times were taken for.
	Format string
	// BlockSize is the number of tokens that each of a row's Blocks stands for.
	BlockSize int
}

// TraceOptions say how to read a trace. The zero value takes it as it is.
type TraceOptions struct {
	From, To  time.Duration // keep [From, To) after the earliest request; a To of 0 is the end
	Speedup   float64
	Context   int // at most this many tokens in a request and its reply; at least 2
	TimeUnit  time.Duration
	BlockSize int

	// Names to use in place of the usual ones.
	TimeColumn, InputColumn, OutputColumn, PartColumn string
}

// ReadTrace reads a whole trace. It holds only the rows inside the window.
func ReadTrace(f File, o TraceOptions) (*Trace, error) {
	// The window is placed from the earliest row, which is nearly always the first.
	p := tracePass{file: f, options: o, earliest: math.MaxInt64}
	for {
		if err := p.read(); err != nil {
			return nil, err
		}
		if !p.misplaced && !p.countOnly {
			break
		}
		next := tracePass{file: f, options: o, earliest: p.earliest}
		if !p.misplaced {
			next.Rows, next.counted = make([]Row, 0, p.kept), true
		}
		p = next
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
		if len(row.Blocks) > blocksIn(row.Input, t.BlockSize) {
			t.Notes.add("requests with more hash_ids than their input has blocks (if the blocks are smaller, pass " + setting.BlockSize.String() + ")")
		}
		if o.Context > 0 && row.Input+row.Output > o.Context {
			t.Notes.add(fmt.Sprintf("requests clipped to %d tokens", o.Context))
			// The reply sets how long a request runs, so the prompt gives way first, down to half of the context.
			row.Output = min(row.Output, max(o.Context-row.Input, o.Context/2))
			row.Input = o.Context - row.Output
		}
		row.Blocks = row.Blocks[:min(len(row.Blocks), blocksIn(row.Input, t.BlockSize))]
	}
	return t, nil
}

// A tracePass is one reading of the file.
type tracePass struct {
	Trace
	file    File
	options TraceOptions

	usable, kept     int
	earliest, latest time.Duration
	misplaced        bool // the window moved after rows were tested against it

	counted   bool // the rows have been counted, by checkLength or by an earlier pass
	countOnly bool // this pass has stopped holding rows, since they may be over the limit
}

func (p *tracePass) read() error {
	schema := newSchema(PromptOptions{}, p.options)
	schema.trace = true
	s, err := p.file.open(schema)
	if err != nil {
		return err
	}
	defer s.Close()
	p.latest = math.MinInt64
	records, err := s.records(&p.Notes)
	if err != nil {
		return err
	}
	switch r := records.(type) {
	case *lineReader:
		return s.at(s.line, errPromptsNotTrace())
	case *tableReader:
		if err := schema.checkTraceColumns(r.header); err != nil {
			return s.at(r.headerLine, err)
		}
	}
	rows := newRowReader(s, styleOf(s, records), p.options, &p.Notes)
	var noSizes error // from the first record, if no record has both sizes
	for first := true; ; first = false {
		rec, err := records.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := p.add(rows, rec.fields); err != nil {
			return s.at(rec.line, err)
		}
		if !p.counted && p.kept > p.file.limit().rows/20 {
			if err := p.checkLength(rows); err != nil {
				return s.at(0, err)
			}
		}
		if first && !rows.sawSizes {
			noSizes = s.at(rec.line, schema.checkTraceColumns(rec.fields))
		}
	}
	if !rows.sawSizes && noSizes != nil {
		return noSizes
	}
	if err := rows.clock.rounding.err(); err != nil {
		return s.at(0, err)
	}
	p.BlockSize = rows.blockSize()
	p.Format = strings.TrimSpace(fmt.Sprintf("%s %s, %v", rows.clock.format.name, records.syntax(), &rows.clock))
	if p.BlockSize != defaultBlock {
		p.Format += fmt.Sprintf(", blocks of %d tokens", p.BlockSize)
	}
	return nil
}

// checkLength runs once a trace turns out to be long, so that one over the limit is refused soon and in little memory.
func (p *tracePass) checkLength(rows *rowReader) error {
	p.counted = true
	if !p.file.canReread() {
		return nil
	}
	least, most := rowBounds(p.file, rows)
	if p.options.From != 0 || p.options.To != 0 {
		least = 0 // the window may leave out any of them
	}
	switch limit := p.file.limit().rows; {
	case least > limit:
		return p.tooManyRows()
	case most > limit:
		p.countOnly, p.Rows = true, nil
	case least > len(p.Rows):
		p.Rows = slices.Grow(p.Rows, least-len(p.Rows))
	}
	return nil
}

func (p *tracePass) tooManyRows() error {
	return fmt.Errorf("the trace has more than the limit of %d requests: take a part of it with %v", p.file.limit().rows, setting.Window)
}

// add keeps, skips or only counts the row of one record.
func (p *tracePass) add(rows *rowReader, fs fields) error {
	row, err := rows.timeAndSizes(fs)
	if reason, ok := errors.AsType[skip](err); ok {
		p.Notes.add("skipped " + string(reason))
		return nil
	} else if err != nil {
		return err
	}
	from, to := p.options.From, p.options.To
	if row.At < p.earliest {
		p.misplaced = p.usable > 0 && (from != 0 || to != 0)
		p.earliest = row.At
	}
	p.latest = max(p.latest, row.At)
	p.usable++
	if p.misplaced { // this pass now only looks for the earliest row
		return nil
	}
	if at := row.At - p.earliest; at < from || to != 0 && at >= to {
		p.Notes.add("requests outside the window")
		return nil
	}
	p.kept++
	if p.kept > p.file.limit().rows {
		return p.tooManyRows()
	}
	if p.countOnly {
		return nil
	}
	if row.Part, err = rows.part(fs); err != nil {
		return err
	}
	if row.Blocks, err = rows.blocks(fs, row.Input); err != nil {
		return err
	}
	p.Notes.addUnused(fs)
	p.Rows = append(p.Rows, row)
	return nil
}
