package dataset

import (
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
)

const (
	// headLines is how many lines, blank ones aside, may come before a header and hint at a table.
	headLines     = 20
	delimiters    = ",;\t|"
	plainTextHint = ", or pass fixtures.PlainText() if each line is a prompt"
)

var (
	// A prompt may start with a placeholder or a tag, as in "{name}, hello" and "[INST] hello".
	placeholder = regexp.MustCompile(`^(\{\{? ?\w+ ?\}|\[[\w /.-]+\] *[^\s,])`)
	recordKey   = regexp.MustCompile(`(?i)["'](prompt|messages|conversations|custom_id|input_length)["']\s*:\s*["'\[\d]|^"\w+"\s*:\s*["\[{\d]`)
	markup      = regexp.MustCompile(`(?i)^<(!doctype|html|\?xml)`)
	columnName  = regexp.MustCompile(`^[^\s?!]*( [^\s?!]+){0,4}$`)
	bareNames   = regexp.MustCompile(`^[\w",;\t|.-]+$`)
	numericRow  = regexp.MustCompile(`^["\d][-+\d\s.,;:|/"TZ]*[\s,;|]"?\d+"?[\s,;|]+"?\d+"?$`)
)

// looksLikeJSON reports whether a trimmed line is a JSON record or a piece of one.
func looksLikeJSON(line string) bool {
	if !strings.Contains(line, ":") {
		return false
	}
	if recordKey.MatchString(line) {
		return true
	}
	object := strings.HasPrefix(line, `{"`) && strings.HasSuffix(strings.TrimSuffix(line, ","), "}")
	return object || strings.Contains(line, `":`) && strings.Count(line, "}") > strings.Count(line, "{")
}

type headLine struct {
	number int
	text   string
}

// head returns the first lines that are not blank, and leaves the source at the first of them.
func (s *source) head() ([]headLine, error) {
	for {
		b, err := s.Peek(headBytes)
		if err != nil && !errors.Is(err, io.EOF) && len(b) == 0 {
			return nil, s.at(s.line, err)
		}
		text := string(b)
		lead := text[:len(text)-len(strings.TrimLeft(text, " \t\n"+bom))]
		if len(lead) < len(text) {
			// Tabs before the first cell are empty cells.
			lead = lead[:strings.LastIndexByte(lead, '\n')+1]
		}
		if lead != "" {
			s.line += strings.Count(lead, "\n")
			_, _ = s.Discard(len(lead)) // it was peeked
			continue
		}
		var lines []headLine
		for i, line := range strings.Split(text, "\n") {
			if line = strings.TrimLeft(line, bom); strings.Trim(line, " \t") != "" && len(lines) <= headLines {
				lines = append(lines, headLine{s.line + i, line})
			}
		}
		return lines, nil
	}
}

// records finds the syntax of the file from its head. Plain text is the last resort, since anything can be read as that.
func (s *source) records(notes Notes) (recordReader, error) {
	lines, err := s.head()
	if err != nil {
		return nil, err
	}
	if len(lines) == 0 {
		return nil, s.at(0, errors.New("the file is empty"))
	}
	if s.startsAsJSON(lines) {
		return &jsonReader{source: s}, nil
	}
	for i, l := range lines {
		if looksLikeJSON(strings.TrimSpace(l.text)) {
			return nil, s.at(lines[0].number, fmt.Errorf("broken JSON: line %d looks like JSON, but the file starts with %s: mend its start%s",
				l.number, quote(lines[0].text), plainTextHint))
		}
		header, delimiter := findHeader(l.text)
		if delimiter == oneColumn && i+1 < len(lines) {
			if below, _ := findHeader(lines[i+1].text); below != nil {
				continue // a title that reads "Prompt"
			}
		}
		if header != nil && s.mayBeProse(l.text, header, delimiter) {
			return nil, s.at(l.number, fmt.Errorf("%s may be a header or a prompt: end the file's name in .csv if it is a header%s", quote(l.text), plainTextHint))
		}
		if header != nil {
			return s.table(lines[:i], l.number, header, delimiter, notes)
		}
	}
	return &lineReader{source: s}, s.checkPlainText(lines)
}

func (s *source) startsAsJSON(lines []headLine) bool {
	for _, l := range lines {
		if text := strings.TrimSpace(l.text); !isComment(text) {
			if strings.HasPrefix(text, `"`) {
				return s.hasExtension(".json", ".jsonl", ".ndjson") && !strings.Contains(text, `",`) && !strings.Contains(text, `":`)
			}
			return (strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")) && !placeholder.MatchString(text)
		}
	}
	return false
}

// hasExtension serves only to settle what the content leaves in doubt.
func (f File) hasExtension(extensions ...string) bool {
	return slices.Contains(extensions, path.Ext(strings.TrimSuffix(strings.ToLower(f.Path), ".gz")))
}

// findHeader returns the columns if the line names a prompt, or at least two of a trace's columns.
func findHeader(line string) (fields, byte) {
	for _, delimiter := range []byte(delimiters + string(oneColumn)) {
		cells := splitLine(line, delimiter)
		if len(cells) < 2 && delimiter != oneColumn {
			continue
		}
		header := make(fields, len(cells))
		for i, c := range cells {
			header[i] = field{label: c, name: fold(c)}
		}
		// "Read this, text, and tell me what you think of it." is a sentence, and "Text?" a question.
		sentence := slices.ContainsFunc(cells, func(c string) bool { return !columnName.MatchString(c) }) &&
			(len(cells) == 1 || strings.Contains(line, string(delimiter)+" "))
		if header.traceColumns() >= 2 || header.has(promptNames...) && !sentence {
			return header, delimiter
		}
	}
	return nil, 0
}

// mayBeProse reports whether a header of prompts is spaced like "Rewrite the following, text, please".
func (s *source) mayBeProse(line string, header fields, delimiter byte) bool {
	return delimiter != '\t' && strings.Contains(line, string(delimiter)+" ") && header.traceColumns() < 2 && !s.hasExtension(".csv", ".tsv")
}

// table moves past the header, which is on the given line.
func (s *source) table(title []headLine, line int, header fields, delimiter byte, notes Notes) (recordReader, error) {
	if len(title) > 0 && delimiter == oneColumn && !s.hasExtension(".csv", ".tsv") {
		return nil, s.at(line, fmt.Errorf("%s may be a header under a title, or a prompt: remove the lines above it%s", quote(header[0].label), plainTextHint))
	}
	for _, l := range title {
		if numericRow.MatchString(l.text) {
			return nil, s.at(l.number, fmt.Errorf("a row of data is above the header on line %d: move the header to the top", line))
		}
		if strings.Trim(l.text, delimiters+` "`) != "" {
			notes.add("skipped lines above the header", 1)
		}
	}
	for s.line <= line {
		if _, err := s.readLine(); err != nil {
			return nil, err
		}
	}
	return &tableReader{source: s, delimiter: delimiter, header: header, notes: notes}, nil
}

// checkPlainText refuses a file that was meant as something else.
func (s *source) checkPlainText(lines []headLine) error {
	const columns = `name a column "prompt" for prompts, or "timestamp_ms", "input_tokens" and "output_tokens" for a trace`
	first := lines[0]
	for _, l := range lines[:len(lines)-1] { // the last may be cut inside a character
		if err := checkText(l.text); err != nil {
			return s.at(l.number, err)
		}
	}
	switch {
	case markup.MatchString(strings.TrimSpace(first.text)):
		return s.at(first.number, errors.New("this is a web page or XML: fetch the raw file of JSON, JSON Lines or CSV"+plainTextHint))
	case s.hasExtension(".json", ".jsonl", ".ndjson"):
		return s.at(first.number, fmt.Errorf("broken JSON: the file starts with %s: start it with { or [%s", quote(first.text), plainTextHint))
	case s.hasExtension(".csv", ".tsv") || looksLikeTable(lines):
		return s.at(first.number, fmt.Errorf("this looks like a table, but no header that can be used is in its first %d lines, which start with %s: %s%s",
			headLines, quote(first.text), columns, plainTextHint))
	}
	return nil
}

// looksLikeTable reports whether most lines are numbers, or have the same number of cells.
// Prose puts a space after its commas and semicolons, and tables seldom do.
func looksLikeTable(lines []headLine) bool {
	numeric := 0
	for _, l := range lines {
		if numericRow.MatchString(strings.TrimSpace(l.text)) {
			numeric++
		}
	}
	if 2*numeric >= len(lines) {
		return true
	}
	for _, delimiter := range []byte(delimiters) {
		rowsOfWidth := map[int]int{}
		for i, l := range lines {
			text := strings.TrimSpace(l.text)
			if delimiter != '\t' {
				text = strings.ReplaceAll(text, string(delimiter)+" ", " ")
			}
			cells := splitLine(text, delimiter)
			if len(cells) < 2 {
				continue
			}
			// Bare names in the first line are a header, whatever the rows look like.
			if i == 0 && bareNames.MatchString(text) {
				return true
			}
			if rowsOfWidth[len(cells)]++; rowsOfWidth[len(cells)] > max(1, len(lines)/2) {
				return true
			}
		}
	}
	return false
}
