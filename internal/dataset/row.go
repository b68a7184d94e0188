package dataset

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// BlockTokens is the size of the prefix block that one of Mooncake's hash_ids stands for.
const BlockTokens = 512

// Folded names, the preferred one first.
var (
	inputNames  = []string{"inputlength", "contexttokens", "requesttokens", "inputtokens", "prompttokens"}
	outputNames = []string{"outputlength", "generatedtokens", "responsetokens", "outputtokens", "completiontokens"}
	partNames   = []string{"part", "kind", "traffic"}

	timeNames, timeUnits = timeColumns()
)

// A format is a public kind of trace. The zero value is a user's own.
type format struct {
	name  string
	unit  time.Duration // of times that are numbers
	whole bool          // they have no fraction
}

// formatOf goes by a trace's first record.
func formatOf(fs fields, input *field) format {
	switch {
	case input.name == "inputlength" && fs.has("timestamp"):
		return format{"Mooncake", time.Millisecond, true}
	case input.name == "requesttokens":
		return format{name: "BurstGPT", unit: time.Second}
	case input.name == "contexttokens":
		return format{name: "Azure"}
	}
	return format{}
}

// timeColumns returns the names that a time may have, and the unit that each states.
func timeColumns() (names []string, units map[string]time.Duration) {
	units = map[string]time.Duration{}
	for _, stem := range []string{"timestamp", "arrivaltime", "arrival", "time"} {
		names = append(names, stem, stem+"utc")
		for _, u := range []struct {
			suffix string
			unit   time.Duration
		}{
			{"s", time.Second}, {"sec", time.Second}, {"seconds", time.Second},
			{"ms", time.Millisecond}, {"us", time.Microsecond}, {"ns", time.Nanosecond},
		} {
			names = append(names, stem+u.suffix)
			units[stem+u.suffix] = u.unit
		}
	}
	return names, units
}

// traceColumns counts how many of the time, the input and the output are named.
func (fs fields) traceColumns() int {
	n := 0
	for _, names := range [][]string{timeNames, inputNames, outputNames} {
		if fs.has(names...) {
			n++
		}
	}
	return n
}

func checkTraceColumns(fs fields) error {
	var missing string
	switch {
	case fs.traceColumns() < 2 && (fs.hasPrompt() || fs.has("body")):
		return errPromptsNotTrace
	case !fs.has(timeNames...):
		missing = `the time, such as "timestamp"`
	case !fs.has(inputNames...):
		missing = `the input's tokens, such as "input_tokens"`
	case !fs.has(outputNames...):
		missing = `the output's tokens, such as "output_tokens"`
	default:
		return nil
	}
	return fmt.Errorf("found %s: a trace also needs %s", fs.labels(), missing)
}

var errPromptsNotTrace = errors.New("this is not a trace, which has a time and two sizes for each request: read a file of prompts with fixtures.Prompts")

// A rowReader turns the records of one trace into rows, whose times are on its clock.
type rowReader struct {
	clock      clock
	partColumn string
	parts      map[string]string // one copy of each name, so that a row does not keep its line alive
	maxParts   int
}

func (r *rowReader) row(fs fields) (row Row, err error) {
	at, atErr := fs.find(timeNames...)
	in, inErr := fs.find(inputNames...)
	out, outErr := fs.find(outputNames...)
	if err := errors.Join(atErr, inErr, outErr); err != nil {
		return Row{}, err
	}
	if at == nil || in == nil || out == nil {
		return Row{}, checkTraceColumns(fs)
	}
	if !r.clock.sawNumber && !r.clock.sawDate {
		r.clock.format = formatOf(fs, in)
	}
	var stated time.Duration
	if plural := timeUnits[at.name] == time.Second && strings.EqualFold(at.label, at.name); !plural { // "times" is not "time_s"
		stated = timeUnits[at.name]
	}
	ns, err := r.clock.read(at, stated)
	if err != nil {
		return Row{}, err
	}
	row.At = time.Duration(ns)
	if row.Input, err = in.count(r.clock.style); err != nil {
		return Row{}, err
	}
	if row.Output, err = out.count(r.clock.style); err != nil {
		return Row{}, err
	}
	if row.Part, err = r.part(fs); err != nil {
		return Row{}, err
	}
	row.Blocks, err = readBlocks(fs, row.Input)
	return row, err
}

func (r *rowReader) part(fs fields) (string, error) {
	names := partNames
	if r.partColumn != "" {
		names = []string{fold(r.partColumn)}
	}
	f, err := fs.find(names...)
	if err != nil {
		return "", err
	}
	if f == nil && r.partColumn != "" {
		return "", fmt.Errorf("found %s, but not %s: give fixtures.PartColumn one of those", fs.labels(), quote(r.partColumn))
	}
	if f.empty() {
		return "", nil
	}
	name := strings.TrimSpace(f.scalar())
	if known, ok := r.parts[name]; ok {
		return known, nil
	}
	if len(r.parts) == r.maxParts {
		return "", f.errorf("is over the limit of %d kinds of traffic: rename the column if it holds something else", r.maxParts)
	}
	name = strings.Clone(name)
	r.parts[name] = name
	return name, checkText(name)
}

func readBlocks(fs fields, input int) ([]uint64, error) {
	f, err := fs.find("hashids")
	if err != nil || f.empty() {
		return nil, err
	}
	var ids []json.Number
	if json.Unmarshal([]byte(f.scalar()), &ids) != nil {
		return nil, f.errorf("is not a list of whole numbers, such as [0, 1, 2]")
	}
	// Other traces have Mooncake's keys, with small blocks and times in seconds. Both would be misread.
	if len(ids) >= 16*max(1, blocksIn(input)) {
		return nil, fmt.Errorf("%s has %d ids for %d tokens: only blocks of %d tokens can be read, so convert or remove it",
			quote(f.label), len(ids), input, BlockTokens)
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

func blocksIn(tokens int) int { return (tokens + BlockTokens - 1) / BlockTokens }
