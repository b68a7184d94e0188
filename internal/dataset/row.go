package dataset

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/streamslo/streamslo/internal/setting"
)

// defaultBlock is the number of tokens that one of Mooncake's hash_ids stands for.
const defaultBlock = 512

func errPromptsNotTrace() error {
	return fmt.Errorf("this is not a trace, which has a time and two sizes for each request: read a file of prompts with %v", setting.Prompts)
}

// checkTraceColumns returns an error that names the option for each column that a record lacks.
func (s *schema) checkTraceColumns(fs fields) error {
	var missing []string
	for i, c := range []column{s.time, s.input, s.output} {
		switch {
		case fs.has(c.names...):
		case c.given != "":
			return c.notFound(fs.labels())
		default:
			missing = append(missing, [...]string{"the time", "the input's tokens", "the output's tokens"}[i]+" with "+c.option.String())
		}
	}
	switch {
	case missing == nil:
		return nil
	case len(missing) > 1 && (s.hasPrompt(fs) || fs.has(batchNames...)):
		return fmt.Errorf("%w, or name %s", errPromptsNotTrace(), strings.Join(missing, ", and "))
	}
	return fmt.Errorf("found %s, which lack a usual name for a column of a trace: name %s", fs.labels(), strings.Join(missing, ", and "))
}

// A rowReader turns the records of one trace into rows, whose times are on its clock.
type rowReader struct {
	schema      *schema
	clock       clock
	chosenBlock int
	partColumn  column
	parts       map[string]string // one copy of each name, so that a row does not keep its line alive
	maxParts    int
	sawSizes    bool // some record had both sizes

	// Records with the same labels have their values in the same fields, which saves a search of all the names.
	labels []string
	index  [3]int        // of the time, the input and the output, or -1 if not at the top level
	unit   time.Duration // that the time's name states
}

func newRowReader(s *source, st *style, o TraceOptions, notes *Notes) *rowReader {
	return &rowReader{
		schema:      s.schema,
		clock:       clock{style: st, unit: o.TimeUnit, notes: notes},
		chosenBlock: o.BlockSize,
		partColumn:  newColumn(setting.PartColumn, o.PartColumn, partNames),
		parts:       map[string]string{},
		maxParts:    s.limit().parts,
	}
}

// locate returns the fields of the time, the input and the output. One that is missing is nil.
func (r *rowReader) locate(fs fields) (found [3]*field, err error) {
	same := r.labels != nil && len(fs) == len(r.labels)
	for i := 0; same && i < len(fs); i++ {
		same = fs[i].label == r.labels[i]
	}
	if !same {
		r.labels, r.index = r.labels[:0], [3]int{-1, -1, -1}
		for i := range fs {
			r.labels = append(r.labels, fs[i].label)
		}
	}
	for i, c := range [...]*column{&r.schema.time, &r.schema.input, &r.schema.output} {
		if r.index[i] >= 0 {
			found[i] = &fs[r.index[i]]
			found[i].used = true
			continue
		}
		if found[i], err = fs.use(c.names...); err != nil {
			return found, err
		}
		if found[i] == nil {
			continue
		}
		if i == 0 {
			r.unit = statedUnit(found[i])
		}
		// find returns the last of several fields with one name. Those are searched each time, which checks that they agree.
		if j := slices.IndexFunc(fs, func(f field) bool { return f.name == found[i].name }); j >= 0 && &fs[j] == found[i] {
			r.index[i] = j
		}
	}
	return found, nil
}

// timeAndSizes reads what decides whether a row is kept. The error is a skip for a row that cannot be replayed.
func (r *rowReader) timeAndSizes(fs fields) (row Row, err error) {
	found, err := r.locate(fs)
	if err != nil {
		return Row{}, err
	}
	at, in, out := found[0], found[1], found[2]
	if at == nil {
		return Row{}, r.schema.checkTraceColumns(fs)
	}
	const noCount = skip("requests with an empty token count")
	if in == nil || out == nil { // JSON logs leave out the sizes of a failed request
		return Row{}, noCount
	}
	var inKnown, outKnown bool
	if row.Input, inKnown, err = r.size(in, &r.schema.input); err != nil {
		return Row{}, err
	}
	if row.Output, outKnown, err = r.size(out, &r.schema.output); err != nil {
		return Row{}, err
	}
	r.sawSizes = true
	if !inKnown || !outKnown {
		return Row{}, noCount
	}
	if row.Input, err = r.withCache(fs, in, row.Input); err != nil {
		return Row{}, err
	}
	if !r.clock.sawNumber && !r.clock.sawDate {
		r.clock.format = formatOf(fs, at, in, row.Input)
	}
	ns, err := r.clock.read(at, r.unit)
	row.At = time.Duration(ns)
	switch {
	case err != nil:
	case row.Output == 0:
		err = skip("failed requests (no output tokens)")
	case row.Input == 0:
		err = skip("requests with no input tokens")
	}
	return row, err
}

// withCache adds the tokens that were read from or written to the cache, if the input's field is Anthropic's.
func (r *rowReader) withCache(fs fields, in *field, tokens int) (int, error) {
	// The field is either a table's column, or inside "usage" and so not indexed.
	if r.schema.input.given != "" || in.name != "usageinputtokens" && (in.name != "inputtokens" || r.index[1] >= 0) {
		return tokens, nil
	}
	for _, name := range cacheNames {
		f, err := fs.use(name)
		n := 0
		if !f.empty() {
			n, _, err = r.size(f, &r.schema.input)
		}
		tokens += n
		if tokens > MaxTokens {
			err = f.errorf("takes the input over the limit of %d tokens: check that the column holds tokens", MaxTokens)
		}
		if err != nil {
			return 0, err
		}
	}
	return tokens, nil
}

func (r *rowReader) size(f *field, c *column) (tokens int, known bool, err error) {
	tokens, err = f.count(r.clock.style)
	switch {
	case err == nil:
		return tokens, true, nil
	case slices.Contains(noValue, strings.ToLower(strings.TrimSpace(f.scalar()))):
		return 0, false, nil
	}
	return 0, false, fmt.Errorf("%w; if the count is in another column, name that with %v", err, c.option)
}

// formatOf goes by a trace's first row. Files are often converted to Mooncake's blocks and milliseconds and keep
// their other fields, so a format with smaller blocks also needs hash_ids that fit them.
func formatOf(fs fields, at, input *field, tokens int) format {
	ids, _ := blockIDs(fs)
	for _, f := range formats {
		if input.name == f.input && slices.Contains(f.times, at.name) && (f.extra == "" || fs.has(f.extra)) &&
			(f.block == 0 || len(ids) > blocksIn(tokens, defaultBlock) && (len(ids) == blocksIn(tokens, f.block) || len(ids) == tokens/f.block)) {
			return f
		}
	}
	return format{}
}

func (r *rowReader) part(fs fields) (string, error) {
	f, err := fs.use(r.partColumn.names...)
	if err != nil {
		return "", err
	}
	if f == nil && r.partColumn.given != "" {
		return "", r.partColumn.notFound(fs.labels())
	}
	if f.empty() {
		return "", nil
	}
	name := strings.TrimSpace(f.scalar())
	if known, ok := r.parts[name]; ok {
		return known, nil
	}
	if len(r.parts) == r.maxParts {
		return "", f.errorf("is over the limit of %d kinds of traffic: if the column holds something else, name another with %v", r.maxParts, setting.PartColumn)
	}
	name = strings.Clone(name)
	r.parts[name] = name
	return name, checkText(name)
}

func (r *rowReader) blockSize() int { return cmp.Or(r.chosenBlock, r.clock.format.block, defaultBlock) }

func (r *rowReader) blocks(fs fields, input int) ([]uint64, error) {
	ids, err := blockIDs(fs)
	if size := r.blockSize(); len(ids) >= 16*blocksIn(input, size) {
		return nil, fmt.Errorf(`"hash_ids" has %d ids for %d tokens, too many for blocks of %d tokens: `+
			"give their size with %v, and also pass %v unless the file has %v",
			len(ids), input, size, setting.BlockSize, setting.TimeUnit, &r.clock)
	}
	return ids, err
}

func blockIDs(fs fields) ([]uint64, error) {
	f, err := fs.use("hashids")
	if err != nil || f.empty() {
		return nil, err
	}
	var ids []json.Number
	if json.Unmarshal([]byte(f.scalar()), &ids) != nil {
		return nil, f.errorf("is not a list of whole numbers, such as [0, 1, 2]")
	}
	blocks := make([]uint64, len(ids))
	for i, id := range ids {
		var ok bool
		if blocks[i], ok = blockID(id.String()); !ok {
			return nil, f.errorf("is not a list of whole numbers of 64 bits, such as [0, 1, 2]")
		}
	}
	return blocks, nil
}

// blockID takes signed and unsigned hashes, and the 7.0 that some exports make of 7.
func blockID(s string) (uint64, bool) {
	s = strings.TrimSuffix(s, ".0")
	if n, err := strconv.ParseInt(s, 10, 64); err == nil {
		return uint64(n), true
	}
	n, err := strconv.ParseUint(s, 10, 64)
	return n, err == nil
}

func blocksIn(tokens, size int) int { return (tokens + size - 1) / size }
