// Package schema makes up JSON values that fit a JSON Schema.
//
// It builds a candidate from the keywords that describe a value, checks it against all of them, and tries again
// if it does not fit. So a keyword that it cannot build for gives an error, and never a value that does not fit.
package schema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/streamslo/streamslo/internal/seed"
)

// Options say what kind of value to make.
type Options struct {
	Seed uint64
	// Object demands an object, whatever else the schema allows.
	Object bool
	// Words is how many words the JSON should have. Strings grow to reach it, where the schema lets them.
	Words int
	// Word returns the ith word for those strings.
	Word func(i int) string
}

// Generate returns JSON that fits the schema, with no white space outside its strings. The same input gives the same JSON.
// Where the schema is empty or allows any object, that is {"text": "..."}.
func Generate(schema []byte, o Options) (string, error) {
	d := json.NewDecoder(bytes.NewReader(schema))
	d.UseNumber()
	root, err := parse(d)
	if err != nil {
		return "", err
	}
	schemas := []any{root}
	if s, ok := root.(*object); o.Object || !ok || len(s.names) == 0 {
		schemas = append(schemas, objectOf("type", "object"))
	}
	g := &generator{Options: o, root: root, steps: maxSteps, rand: seed.Rand(o.Seed), open: map[*object]int{}}
	v, err := g.value(schemas, place{})
	if g.steps < 0 { // the optional parts may be what is too large
		g.steps = maxSteps
		v, err = g.value(schemas, place{lean: true})
	}
	if g.steps < 0 {
		return "", errTooLarge
	}
	if err != nil {
		return "", err
	}
	if made, ok := v.(*object); ok && len(made.names) == 0 {
		if text := objectOf("text", &prose{g.word()}); g.accepts(schemas, text) {
			v = text
		}
	}
	return g.lengthen(schemas, v), nil
}

type generator struct {
	Options
	root    any
	steps   int // that are left; they bound the time and memory that a schema can take
	rand    *rand.Rand
	words   int             // drawn so far
	numbers int64           // drawn so far; counting keeps neighbours different
	open    map[*object]int // the depth of each schema whose $ref is being followed
}

// A place is where a value goes in the whole.
type place struct {
	path  string
	depth int
	lean  bool // leave out what is optional
}

func (p place) below(step string) place {
	const leanDepth = 4
	return place{p.path + step, p.depth + 1, p.lean || p.depth+1 >= leanDepth}
}

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("at $%.200s, %w", p.path, fmt.Errorf(format, args...))
}

func (g *generator) word() string {
	g.words++
	return g.Word(g.words - 1)
}

func (g *generator) accepts(schemas []any, v any) bool {
	g.steps = maxSteps
	return g.verify(schemas, v) == nil
}

// lengthen shares out the words that v lacks among its strings, and returns it as JSON.
func (g *generator) lengthen(schemas []any, v any) string {
	short := string(appendJSON(nil, v))
	missing, texts := g.Words-len(strings.Fields(short)), leaves[*prose](v)
	for i, p := range texts {
		words := []string{p.text}
		for range (missing + i) / len(texts) {
			words = append(words, g.word())
		}
		p.text = strings.Join(words, " ")
	}
	if !g.accepts(schemas, v) {
		return short
	}
	return string(appendJSON(nil, v))
}

// value makes a value that fits all the schemas.
func (g *generator) value(schemas []any, at place) (any, error) {
	if at.depth > maxNesting {
		return nil, errTooLarge
	}
	return g.flatten(nil, schemas, at, func(flat []*object) (any, error) { return g.search(flat, schemas, at) })
}

// A choice is a list of schemas of which a value must fit one.
type choice []any

// flatten follows references and picks branches, until only plain keywords are left for build.
// If build fails, it goes back and picks other branches.
func (g *generator) flatten(flat []*object, pending []any, at place, build func([]*object) (any, error)) (any, error) {
	if len(pending) == 0 {
		return build(flat)
	}
	if !g.spend(len(pending) + len(flat)) {
		return nil, errTooLarge
	}
	var more []any
	switch s := pending[0].(type) {
	case nil:
	case bool:
		if !s {
			return nil, at.errorf("the schema allows no value")
		}
	case choice:
		var first error
		for _, branch := range g.order(s, at) {
			v, err := g.flatten(flat, append([]any{branch}, pending[1:]...), at, build)
			if err == nil {
				return v, nil
			}
			first = cmp.Or(first, err)
		}
		return nil, cmp.Or(first, at.errorf("anyOf or oneOf is empty"))
	case *object:
		flat, more = append(slices.Clip(flat), s), combined(s)
		depth, open := g.open[s]
		if open && depth < at.depth {
			return nil, at.errorf("the schema requires a copy of itself, without end")
		}
		if refs := s.texts("$ref"); refs != nil && !open {
			target, err := g.resolve(refs[0])
			if err != nil {
				return nil, at.errorf("%w", err)
			}
			g.open[s], more = at.depth, append(more, target)
			defer delete(g.open, s)
		}
	default:
		return nil, at.errorf("%.40s is not a schema: use an object such as {\"type\": \"string\"}", appendJSON(nil, s))
	}
	return g.flatten(flat, append(more, pending[1:]...), at, build)
}

// combined returns the schemas and choices that s applies to the same value.
func combined(s *object) []any {
	more := slices.Clone(s.list("allOf"))
	for _, keyword := range []string{"anyOf", "oneOf"} {
		if s.has(keyword) {
			more = append(more, choice(s.list(keyword)))
		}
	}
	if s.has("if") {
		more = append(more, choice{objectOf("allOf", []any{s.members["if"], s.members["then"]}), s.members["else"]})
	}
	return more
}

// order shuffles branches. Null comes last, since it tests the least, and so does what nests once the value is deep.
func (g *generator) order(branches choice, at place) choice {
	rank := func(branch any) int {
		s, ok := branch.(*object)
		switch {
		case ok && at.lean && (s.has("$ref") || s.has("properties") || s.has("items")):
			return 2
		case ok && slices.Equal(s.texts("type"), []string{"null"}):
			return 1
		}
		return 0
	}
	branches = g.shuffled(branches)
	slices.SortStableFunc(branches, func(a, b any) int { return rank(a) - rank(b) })
	return branches
}

func (g *generator) shuffled(items []any) []any {
	g.spend(len(items))
	items = slices.Clone(items)
	g.rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

const attemptsPerType = 16

// search builds candidates from flat, and returns the first that fits the schemas.
func (g *generator) search(flat []*object, schemas []any, at place) (any, error) {
	var failure error // the first
	fits := func(v any) bool {
		err := g.verify(schemas, v)
		if err != nil && failure == nil {
			failure = at.errorf("%w", err)
		}
		return err == nil
	}
	if listed, ok := g.listedValues(flat); ok {
		if i := slices.IndexFunc(listed, fits); i >= 0 {
			return listed[i], nil
		}
		return nil, cmp.Or(failure, at.errorf("enum is empty"))
	}
	types, err := typesOf(flat)
	if err != nil {
		return nil, at.errorf("%w", err)
	}
	for _, name := range types {
		for attempt := range attemptsPerType {
			v, err := g.build(name, flat, at, attempt)
			if err != nil {
				failure = cmp.Or(failure, err)
				break
			}
			if fits(v) {
				return v, nil
			}
		}
	}
	return nil, failure
}

// listedValues returns the only values that are allowed, if a schema lists them.
func (g *generator) listedValues(flat []*object) ([]any, bool) {
	for _, s := range flat {
		if s.has("const") {
			return []any{s.members["const"]}, true
		}
		if s.has("enum") {
			return g.shuffled(s.list("enum")), true
		}
	}
	return nil, false
}

var (
	allTypes = []string{"string", "integer", "number", "boolean", "object", "array", "null"}
	// typeHints are the keywords that suggest a type, for schemas that name none.
	typeHints = map[string][]string{
		"object":  {"properties", "required", "additionalProperties"},
		"array":   {"items", "prefixItems", "minItems"},
		"integer": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
		"number":  {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
	}
)

// typesOf returns the types to try, in order. Whole numbers come first, because code often reads a "number" into an int.
func typesOf(flat []*object) ([]string, error) {
	types := slices.Clone(allTypes)
	for _, s := range flat {
		for _, name := range s.texts("type") {
			if !slices.Contains(allTypes, name) {
				return nil, fmt.Errorf("the type %.40q is unknown: use one of %s", name, strings.Join(allTypes, ", "))
			}
		}
		types = slices.DeleteFunc(types, func(name string) bool { return !allowsType(s, name) })
	}
	if len(types) == 0 {
		return nil, errors.New("no type is allowed by all the schemas that apply (a tool's arguments must be an object)")
	}
	hinted := slices.DeleteFunc(slices.Clone(types), func(name string) bool {
		return !slices.ContainsFunc(flat, func(s *object) bool { return slices.ContainsFunc(typeHints[name], s.has) })
	})
	if len(types) == len(allTypes) && len(hinted) > 0 {
		return hinted, nil
	}
	return types, nil
}

// build makes one candidate. Later attempts stray further from the plainest value.
func (g *generator) build(typeName string, flat []*object, at place, attempt int) (any, error) {
	switch typeName {
	case "object":
		return g.object(flat, at, attempt)
	case "array":
		return g.array(flat, at, attempt)
	case "string":
		return g.text(flat, at, attempt)
	case "integer", "number":
		return g.number(flat, at, attempt, typeName == "integer")
	case "boolean":
		g.numbers++
		return (g.Seed+uint64(g.numbers))%2 == 0, nil
	}
	return nil, nil
}
