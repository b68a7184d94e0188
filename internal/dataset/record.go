package dataset

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// A recordReader gives the rows, objects or lines of a file, and then io.EOF.
type recordReader interface {
	next() (record, error)
	syntax() string
}

type record struct {
	line   int
	fields fields
}

// A field is a cell of a table or a member of a JSON object.
type field struct {
	label  string // as the file spells it
	name   string // see fold
	raw    string
	isJSON bool
}

type fields []field

// fold drops what differs between spellings of one name: "Request tokens" is "request_tokens".
func fold(label string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, label)
}

// find returns the field with the first of the folded names that any has, or nil.
func (fs fields) find(names ...string) (*field, error) {
	for _, name := range names {
		var found *field
		for i := range fs {
			if f := &fs[i]; f.name == name {
				if found != nil && found.raw != f.raw {
					return nil, fmt.Errorf("%s and %s name the same thing and differ: remove or rename one", quote(found.label), quote(f.label))
				}
				found = f
			}
		}
		if found != nil {
			return found, nil
		}
	}
	return nil, nil
}

func (fs fields) has(names ...string) bool {
	return slices.ContainsFunc(fs, func(f field) bool { return slices.Contains(names, f.name) })
}

// labels lists the names for a message.
func (fs fields) labels() string {
	if len(fs) == 0 {
		return "no fields"
	}
	const most = 10
	var list []string
	for _, f := range fs[:min(len(fs), most)] {
		list = append(list, quote(f.label))
	}
	if len(fs) > most {
		list = append(list, "...")
	}
	return strings.Join(list, ", ")
}

// empty reports whether the field is missing, null or blank.
func (f *field) empty() bool {
	return f == nil || f.isJSON && f.raw == "null" || strings.TrimSpace(f.scalar()) == ""
}

func (f *field) isString() bool { return !f.isJSON || f.raw[0] == '"' }

func (f *field) isArray() bool { return f.isJSON && f.raw[0] == '[' }

// scalar returns the text of a cell or a JSON string, and any other JSON as it is written.
func (f *field) scalar() string {
	var s string
	if f.isJSON && f.raw[0] == '"' && json.Unmarshal([]byte(f.raw), &s) == nil {
		return s
	}
	return f.raw
}

// text returns a field that has to be text. One that is missing or null is "".
func (f *field) text() (string, error) {
	switch {
	case f == nil || f.isJSON && f.raw == "null":
		return "", nil
	case !f.isString():
		return "", f.errorf("is not text: make it a JSON string")
	}
	s := f.scalar()
	if f.isJSON { // checked as a whole, and free to hold an escaped NUL
		return s, nil
	}
	return s, checkText(s)
}

func (f *field) errorf(format string, args ...any) error {
	return fmt.Errorf("the value %s of %s %w", quote(f.scalar()), quote(f.label), fmt.Errorf(format, args...))
}

// Notes counts, by reason, whatever was not used as the file has it.
type Notes map[string]int

func (n Notes) add(reason string, count int) {
	const most = 50 // some reasons quote the file
	if _, ok := n[reason]; !ok && len(n) >= most {
		reason = "other fields that are not sent"
	}
	if count > 0 {
		n[reason] += count
	}
}

// String lists the notes in a fixed order, each after "; ".
func (n Notes) String() string {
	var b strings.Builder
	for _, reason := range slices.Sorted(maps.Keys(n)) {
		fmt.Fprintf(&b, "; %s: %d", reason, n[reason])
	}
	return b.String()
}
