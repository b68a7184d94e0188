package schema

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
)

// Schemas and values are trees of nil, bool, json.Number, string, []any, *object and *prose.

// An object keeps its members in order, because models write properties in the order of the schema.
type object struct {
	names   []string
	members map[string]any
}

// prose is a string that may grow by more words.
type prose struct{ text string }

func objectOf(name string, v any) *object {
	o := &object{}
	o.set(name, v)
	return o
}

func (o *object) set(name string, v any) {
	if o.members == nil {
		o.members = map[string]any{}
	}
	if !o.has(name) {
		o.names = append(o.names, name)
	}
	o.members[name] = v
}

func (o *object) has(name string) bool {
	_, ok := o.members[name]
	return ok
}

// child returns a member that is an object, or an empty object.
func (o *object) child(name string) *object {
	if c, ok := o.members[name].(*object); ok {
		return c
	}
	return &object{}
}

// list returns a member that is a list, or nil.
func (o *object) list(name string) []any {
	items, _ := o.members[name].([]any)
	return items
}

// texts returns the strings in a member that is a list or one string.
func (o *object) texts(name string) []string {
	var all []string
	for _, item := range append([]any{o.members[name]}, o.list(name)...) {
		if s, ok := item.(string); ok {
			all = append(all, s)
		}
	}
	return all
}

// number returns a member that is a number, or nil.
func (o *object) number(name string) *big.Rat { return rational(o.members[name]) }

func rational(v any) *big.Rat {
	n, ok := v.(json.Number)
	if !ok {
		return nil
	}
	r, _ := new(big.Rat).SetString(string(n))
	return r
}

// sizeRange returns the range that schemas allow for "Length", "Items" or "Properties".
func sizeRange(of string, schemas ...*object) (least, most int) {
	most = math.MaxInt32
	size := func(r *big.Rat) int {
		f, _ := r.Float64()
		return int(min(max(f, 0), math.MaxInt32))
	}
	for _, s := range schemas {
		if r := s.number("min" + of); r != nil {
			least = max(least, size(r))
		}
		if r := s.number("max" + of); r != nil {
			most = min(most, size(r))
		}
	}
	return least, most
}

// parse reads one value. The decoder must use numbers.
func parse(d *json.Decoder) (any, error) {
	token, err := d.Token()
	if err != nil {
		return nil, err
	}
	if n, ok := token.(json.Number); ok {
		// Exact arithmetic on a number such as 1e999999 would take very long.
		if f, err := strconv.ParseFloat(string(n), 64); err != nil || len(n) > 400 || f == 0 && slices.ContainsFunc([]byte(n), isExponent) {
			return nil, fmt.Errorf("the number %.40s is out of range", n)
		}
	}
	if _, nested := token.(json.Delim); !nested {
		return token, nil
	}
	items := []any{}
	for d.More() {
		item, err := parse(d)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	if _, err := d.Token(); err != nil || token == json.Delim('[') {
		return items, err
	}
	o := &object{}
	for pair := range slices.Chunk(items, 2) {
		name, _ := pair[0].(string)
		o.set(name, pair[1])
	}
	return o, nil
}

func isExponent(c byte) bool { return c == 'e' || c == 'E' }

// appendJSON writes v with no white space.
func appendJSON(buf []byte, v any) []byte {
	switch v := v.(type) {
	case *prose:
		return appendJSON(buf, v.text)
	case []any:
		buf = append(buf, '[')
		for i, item := range v {
			if i > 0 {
				buf = append(buf, ',')
			}
			buf = appendJSON(buf, item)
		}
		return append(buf, ']')
	case *object:
		buf = append(buf, '{')
		for i, name := range v.names {
			if i > 0 {
				buf = append(buf, ',')
			}
			buf = appendJSON(append(appendJSON(buf, name), ':'), v.members[name])
		}
		return append(buf, '}')
	}
	scalar, _ := json.Marshal(v) // it came from JSON
	return append(buf, scalar...)
}

// leaves lists the values of one type in v, in order.
func leaves[T any](v any) (all []T) {
	switch v := v.(type) {
	case T:
		return []T{v}
	case []any:
		for _, item := range v {
			all = append(all, leaves[T](item)...)
		}
	case *object:
		for _, name := range v.names {
			all = append(all, leaves[T](v.members[name])...)
		}
	}
	return all
}
