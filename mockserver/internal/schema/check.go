package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A checker validates values against the parts of one schema.
type checker struct {
	root     any
	patterns map[string]*regexp.Regexp
	steps    int // that are left; they bound the time and memory that a schema can take
	nesting  int
	// unsure is why the latest check proves nothing. It is apart from the result, which "not" and "oneOf" may invert.
	unsure error
}

const (
	maxSteps   = 1 << 20
	maxNesting = 200
)

var errTooLarge = errors.New("it needs too large a value, or too long a search: lower its minimum sizes, or simplify it")

// unsupported are the keywords that constrain a value, and that a checker does not know.
var unsupported = []string{"$dynamicRef", "$recursiveRef", "dependencies", "dependentSchemas", "unevaluatedItems", "unevaluatedProperties"}

func (c *checker) spend(steps int) bool {
	c.steps = max(c.steps-steps, -1)
	return c.steps >= 0
}

// verify returns the keyword that v breaks, or "" if v fits all the schemas. An error means that it cannot tell.
func (c *checker) verify(schemas []any, v any) (string, error) {
	c.unsure = nil
	broken := c.checkAll(schemas, v)
	if c.steps < 0 {
		return "", errTooLarge
	}
	return broken, c.unsure
}

func (c *checker) giveUp(err error) string {
	c.unsure = cmp.Or(c.unsure, err)
	return "?"
}

func (c *checker) checkAll(schemas []any, v any) string {
	for _, s := range schemas {
		if broken := c.check(s, v); broken != "" {
			return broken
		}
	}
	return ""
}

func (c *checker) fits(schema, v any) bool { return c.check(schema, v) == "" }

// check returns the keyword that v breaks, or "". A nil schema is one that is absent.
func (c *checker) check(schema, v any) string {
	s, ok := schema.(*object)
	switch {
	case schema == false:
		return "false"
	case !ok:
		return ""
	case !c.spend(1):
		return c.giveUp(errTooLarge)
	case c.nesting > maxNesting:
		return c.giveUp(errors.New("it nests without end: look for a $ref that leads to itself"))
	}
	if i := slices.IndexFunc(unsupported, s.has); i >= 0 {
		return c.giveUp(fmt.Errorf("the keyword %s is not supported", unsupported[i]))
	}
	c.nesting++
	defer func() { c.nesting-- }()

	switch {
	case !allowsType(s, typeOf(v)):
		return "type"
	case s.has("const") && !c.contains([]any{s.members["const"]}, v):
		return "const"
	case s.has("enum") && !c.contains(s.list("enum"), v):
		return "enum"
	}
	var broken string
	switch v := v.(type) {
	case json.Number:
		broken = checkNumber(s, rational(v))
	case string:
		c.spend(len(v) / 16)
		broken = c.checkString(s, v)
	case *prose:
		broken = c.checkString(s, v.text)
	case []any:
		broken = c.checkArray(s, v)
	case *object:
		broken = c.checkObject(s, v)
	}
	if broken != "" {
		return broken
	}
	return c.checkCombined(s, v)
}

func (c *checker) checkCombined(s *object, v any) string {
	fitting := func(keyword string) (n int) {
		for _, branch := range s.list(keyword) {
			if c.fits(branch, v) {
				if n++; keyword == "anyOf" {
					break
				}
			}
		}
		return n
	}
	switch {
	case s.has("anyOf") && fitting("anyOf") == 0:
		return "anyOf"
	case s.has("oneOf") && fitting("oneOf") != 1:
		return "oneOf"
	case s.has("not") && c.fits(s.members["not"], v):
		return "not"
	}
	more := slices.Clone(s.list("allOf"))
	if s.has("if") {
		branch := "else"
		if c.fits(s.members["if"], v) {
			branch = "then"
		}
		more = append(more, s.members[branch])
	}
	for _, ref := range s.texts("$ref") {
		target, err := c.resolve(ref)
		if err != nil {
			return c.giveUp(err)
		}
		more = append(more, target)
	}
	return c.checkAll(more, v)
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// resolve follows a JSON pointer within the schema. It never fetches anything.
func (c *checker) resolve(ref string) (any, error) {
	pointer, _ := url.PathUnescape(ref)
	names := strings.Split(pointer, "/")
	at, found := c.root, names[0] == "#"
	for _, name := range names[1:] {
		o, isObject := at.(*object)
		list, _ := at.([]any)
		i, err := strconv.Atoi(name)
		switch name = pointerEscapes.Replace(name); {
		case isObject && o.has(name):
			at = o.members[name]
		case err == nil && i >= 0 && i < len(list):
			at = list[i]
		default:
			found = false
		}
	}
	if !found {
		return nil, fmt.Errorf("the $ref %.80q leads to nothing in this schema: use a pointer such as #/$defs/name", ref)
	}
	return at, nil
}

func typeOf(v any) string {
	switch v := v.(type) {
	case nil:
		return "null"
	case bool:
		return "boolean"
	case json.Number:
		if rational(v).IsInt() {
			return "integer"
		}
		return "number"
	case []any:
		return "array"
	case *object:
		return "object"
	}
	return "string"
}

func allowsType(s *object, name string) bool {
	types := s.texts("type")
	return types == nil || slices.Contains(types, name) || name == "integer" && slices.Contains(types, "number")
}

func (c *checker) canonical(v any) string {
	text := appendJSON(nil, v, true)
	c.spend(1 + len(text)/16)
	return string(text)
}

func (c *checker) contains(list []any, v any) bool {
	want := c.canonical(v)
	return slices.ContainsFunc(list, func(item any) bool { return c.canonical(item) == want })
}

// A bound is one end of a range of numbers.
type bound struct {
	keyword   string
	value     *big.Rat
	side      int // -1 for a lower bound, and 1 for an upper one
	exclusive bool
}

func boundsOf(s *object) (all []bound) {
	for _, b := range []bound{
		{keyword: "minimum", side: -1, exclusive: s.members["exclusiveMinimum"] == true}, // as draft 4 has it
		{keyword: "maximum", side: 1, exclusive: s.members["exclusiveMaximum"] == true},
		{keyword: "exclusiveMinimum", side: -1, exclusive: true},
		{keyword: "exclusiveMaximum", side: 1, exclusive: true},
	} {
		if b.value = s.number(b.keyword); b.value != nil {
			all = append(all, b)
		}
	}
	return all
}

func checkNumber(s *object, n *big.Rat) string {
	for _, b := range boundsOf(s) {
		if side := n.Cmp(b.value); side == b.side || side == 0 && b.exclusive {
			return b.keyword
		}
	}
	if step := s.number("multipleOf"); step != nil && (step.Sign() <= 0 || !new(big.Rat).Quo(n, step).IsInt()) {
		return "multipleOf"
	}
	return ""
}

func checkSize(s *object, of string, size int) string {
	switch least, most := sizeRange(of, s); {
	case size < least:
		return "min" + of
	case size > most:
		return "max" + of
	}
	return ""
}

func (c *checker) matches(pattern, text string) bool {
	re := c.patterns[pattern]
	if re == nil {
		var err error
		if re, err = regexp.Compile(pattern); err != nil {
			c.giveUp(badPattern(pattern))
			return false
		}
		c.patterns[pattern] = re
	}
	return re.MatchString(text)
}

func badPattern(pattern string) error {
	return fmt.Errorf("the pattern %.80q is not in Go's regexp syntax, which has no lookaround or backreferences", pattern)
}

func (c *checker) checkString(s *object, text string) string {
	for _, pattern := range s.texts("pattern") {
		if !c.matches(pattern, text) {
			return "pattern"
		}
	}
	return checkSize(s, "Length", utf8.RuneCountInString(text))
}

// tuple returns the schemas of an array's first items, and that of the rest.
func tuple(s *object) (first []any, rest any) {
	if first := s.list("items"); first != nil { // as before draft 2020-12
		return first, s.members["additionalItems"]
	}
	return s.list("prefixItems"), s.members["items"]
}

func itemSchema(s *object, i int) any {
	first, rest := tuple(s)
	if i < len(first) {
		return first[i]
	}
	return rest
}

// containsRange returns how many items must fit the keyword "contains".
func containsRange(s *object) (least, most int) {
	least, most = sizeRange("Contains", s)
	switch {
	case !s.has("contains"):
		least = 0
	case !s.has("minContains"):
		least = 1
	}
	return least, most
}

func (c *checker) checkArray(s *object, items []any) string {
	seen, contained := map[string]bool{}, 0
	for i, item := range items {
		if broken := c.check(itemSchema(s, i), item); broken != "" {
			return broken
		}
		if s.members["uniqueItems"] == true {
			if seen[c.canonical(item)] = true; len(seen) <= i {
				return "uniqueItems"
			}
		}
		if s.has("contains") && c.fits(s.members["contains"], item) {
			contained++
		}
	}
	if least, most := containsRange(s); contained < least || contained > most {
		return "contains"
	}
	return checkSize(s, "Items", len(items))
}

// propertySchemas returns the schemas that s applies to a property.
func (c *checker) propertySchemas(s *object, name string) (all []any) {
	if declared := s.child("properties"); declared.has(name) {
		all = append(all, declared.members[name])
	}
	byPattern := s.child("patternProperties")
	for _, pattern := range byPattern.names {
		if c.spend(1) && c.matches(pattern, name) {
			all = append(all, byPattern.members[pattern])
		}
	}
	if all == nil {
		return []any{s.members["additionalProperties"]}
	}
	return all
}

func (c *checker) checkObject(s, o *object) string {
	lacks := func(names []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return !o.has(name) })
	}
	if lacks(s.texts("required")) {
		return "required"
	}
	for _, name := range o.names {
		if lacks(s.child("dependentRequired").texts(name)) {
			return "dependentRequired"
		}
		if !c.fits(s.members["propertyNames"], name) {
			return "propertyNames"
		}
		if broken := c.checkAll(c.propertySchemas(s, name), o.members[name]); broken != "" {
			return broken
		}
	}
	return checkSize(s, "Properties", len(o.names))
}
