package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
)

const (
	maxSteps   = 1 << 20
	maxNesting = 200
)

var errTooLarge = errors.New("it needs too large a value, or too long a search: lower its minimum sizes, or simplify it")

func (g *generator) spend(steps int) bool {
	g.steps = max(g.steps-steps, -1)
	return g.steps >= 0
}

// verify returns why v does not fit all the schemas, or nil.
func (g *generator) verify(schemas []any, v any) error {
	t := translation{generator: g, value: v, defs: map[string]any{}, names: map[*object]string{}}
	all, err := t.inPlace(objectOf("allOf", schemas), 0)
	if err != nil {
		return err
	}
	all.(map[string]any)["$defs"] = t.defs
	encoded, _ := json.Marshal(all) // it came from JSON
	text := appendJSON(nil, v)
	if !g.spend((len(encoded) + len(text)) / 16) {
		return errTooLarge
	}
	var value any
	resolved, err := compile(encoded)
	if err := cmp.Or(err, json.Unmarshal(text, &value)); err != nil {
		return err
	}
	for err = resolved.Validate(value); err != nil; err = errors.Unwrap(err) {
		if errors.Unwrap(err) == nil { // the rest is a path in the translation
			return fmt.Errorf("found no value that meets all the keywords (%.200w)", err)
		}
	}
	return nil
}

// compiled keeps validators by their schema. A service sends the same tools with every call, and compiling takes most of the time.
var compiled = struct {
	sync.Mutex
	all map[string]*jsonschema.Resolved
}{all: map[string]*jsonschema.Resolved{}}

func compile(encoded []byte) (resolved *jsonschema.Resolved, err error) {
	const mostKept = 1024
	compiled.Lock()
	defer compiled.Unlock()
	resolved = compiled.all[string(encoded)]
	if resolved != nil {
		return resolved, nil
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(encoded, &schema); err != nil {
		return nil, err
	}
	if len(compiled.all) >= mostKept {
		clear(compiled.all)
	}
	resolved, err = schema.Resolve(nil)
	compiled.all[string(encoded)] = resolved
	return resolved, err
}

// A translation puts schemas in the form that the validator takes: draft 2020-12, with nothing in it that
// the validator would refuse as a whole or follow without end.
type translation struct {
	*generator
	value any
	// defs holds the schemas of properties and items, which may be their own ancestors.
	defs  map[string]any
	names map[*object]string
}

// inPlace translates a schema that applies to the same value as the one above it.
func (t *translation) inPlace(schema any, nesting int) (any, error) {
	s, ok := schema.(*object)
	switch {
	case !ok:
		return schema != false, nil
	case !t.spend(1):
		return nil, errTooLarge
	case nesting > maxNesting:
		return nil, errors.New("it nests without end: look for a $ref that leads to itself")
	}
	out, err := t.own(s)
	for keyword, branches := range t.branches(s) {
		list := []any{}
		for _, branch := range branches {
			if missing, ok := branch.(error); ok {
				return nil, missing
			}
			translated, branchErr := t.inPlace(branch, nesting+1)
			if branchErr != nil && keyword != "anyOf" {
				return nil, branchErr
			}
			list = append(list, cmp.Or(translated, any(false)))
		}
		out[keyword] = list
		if !strings.HasSuffix(keyword, "Of") {
			out[keyword] = list[0]
		}
	}
	return out, err
}

// branches lists the schemas that s applies to the same value, by keyword. A $ref that leads nowhere is an error among them.
func (t *translation) branches(s *object) map[string][]any {
	all := map[string][]any{}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf", "not", "if", "then", "else"} {
		if strings.HasSuffix(keyword, "Of") && len(s.list(keyword)) > 0 {
			all[keyword] = slices.Clone(s.list(keyword))
		} else if !strings.HasSuffix(keyword, "Of") && s.has(keyword) {
			all[keyword] = []any{s.members[keyword]}
		}
	}
	for _, ref := range s.texts("$ref") {
		target, err := t.resolve(ref)
		all["allOf"] = append(all["allOf"], cmp.Or[any](err, target))
	}
	return all
}

// below translates the schema of a property or an item. One that cannot be checked allows no value, so an optional one is left out.
func (t *translation) below(schema any) any {
	s, ok := schema.(*object)
	if !ok {
		return schema != false
	}
	name, known := t.names[s]
	if !known {
		name = strconv.Itoa(len(t.names))
		t.names[s] = name
		t.defs[name] = false
		if translated, err := t.inPlace(s, 0); err == nil {
			t.defs[name] = translated
		}
	}
	return map[string]any{"$ref": "#/$defs/" + name}
}

// own translates the keywords of s that do not combine schemas.
func (t *translation) own(s *object) (out map[string]any, err error) {
	out = map[string]any{}
	for _, keyword := range s.names {
		switch v := s.members[keyword]; keyword {
		case "$dynamicRef", "$recursiveRef", "dependencies", "dependentSchemas", "unevaluatedItems", "unevaluatedProperties":
			err = fmt.Errorf("the keyword %s is not supported", keyword)
		case "type", "const", "enum", "uniqueItems", "dependentRequired", "pattern":
			out[keyword] = json.RawMessage(appendJSON(nil, v))
		case "required":
			out[keyword] = s.texts(keyword)
		case "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains":
			least, most := sizeRange(keyword[3:], s)
			out[keyword] = map[string]int{"min": least, "max": most}[keyword[:3]]
		case "multipleOf": // the validator divides floats, in which 0.3 is no multiple of 0.1
			others := slices.DeleteFunc(leaves[json.Number](t.value), func(n json.Number) bool {
				step := s.number(keyword)
				return step == nil || step.Sign() > 0 && step.Quo(rational(n), step).IsInt()
			})
			out["$ref"] = t.below(objectOf("not", objectOf("enum", append([]json.Number{}, others...)))).(map[string]any)["$ref"]
		case "additionalProperties", "propertyNames", "contains":
			out[keyword] = t.below(v)
		case "properties", "patternProperties":
			members := map[string]any{}
			for _, name := range s.child(keyword).names {
				members[name] = t.below(s.child(keyword).members[name])
			}
			out[keyword] = members
		}
	}
	for _, pattern := range s.texts("pattern") {
		if _, bad := syntax.Parse(pattern, syntax.Perl); bad != nil {
			err = badPattern(pattern)
		}
	}
	for _, b := range boundsOf(s) {
		keyword := map[bound]string{{side: -1}: "minimum", {side: 1}: "maximum", {side: -1, exclusive: true}: "exclusiveMinimum", {side: 1, exclusive: true}: "exclusiveMaximum"}
		out[keyword[bound{side: b.side, exclusive: b.exclusive}]] = s.members[b.keyword]
	}
	first, rest := tuple(s)
	var prefix []any
	for _, item := range first {
		prefix = append(prefix, t.below(item))
	}
	if prefix != nil || rest != nil {
		out["prefixItems"], out["items"] = prefix, t.below(rest)
	}
	return out, err
}
