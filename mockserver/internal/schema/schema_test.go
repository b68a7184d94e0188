package schema

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An independent validator checks many more schemas, in examples/sdks/mockcheck.

func generate(schema string, seed uint64, words int) (string, error) {
	return Generate([]byte(schema), Options{Seed: seed, Words: words, Word: func(i int) string { return fmt.Sprint("w", i) }})
}

func TestSchemasThatLeaveOneAnswer(t *testing.T) {
	for schema, want := range map[string]string{
		`{}`:                `{"text":"w0 w1 w2"}`,
		`{"type":"object"}`: `{"text":"w0 w1 w2"}`,
		`{"type":"object","additionalProperties":false}`:                                             `{}`,
		`{"properties":{"z":{"type":"string"},"a":{"type":"string"}}}`:                               `{"z":"w0 w2","a":"w1 w3"}`,
		`{"properties":{"never":false,"a":{"const":{"b":[1.0]}}}}`:                                   `{"a":{"b":[1.0]}}`,
		`{"type":"integer","exclusiveMinimum":-8,"maximum":-6.5}`:                                    `-7`,
		`{"type":"integer","minimum":7,"exclusiveMinimum":true,"maximum":8}`:                         `8`,
		`{"type":"integer","multipleOf":2.5,"minimum":6,"exclusiveMaximum":15}`:                      `10`,
		`{"type":"number","minimum":0.125,"maximum":0.125}`:                                          `0.125`,
		`{"minimum":9007199254740993,"maximum":9007199254740993}`:                                    `9007199254740993`,
		`{"type":"string","minLength":4,"maxLength":4}`:                                              `"w0 w"`,
		`{"type":"string","pattern":"^a+-$","minLength":7,"maxLength":7}`:                            `"aaaaaa-"`,
		`{"enum":[0.25,0.3],"multipleOf":0.1}`:                                                       `0.3`,
		`{"required":["a"],"properties":{"a":{"const":1},"b":{"pattern":"^(?!a)","type":"string"}}}`: `{"a":1}`,
		`{"enum":[1,"a",null],"type":"string"}`:                                                      `"a"`,
		`{"anyOf":[{"type":"null"},{"const":1}]}`:                                                    `1`,
		`{"oneOf":[{"enum":[1,2]},{"const":1}]}`:                                                     `2`,
		`{"$ref":"#/$defs/a~1b","$defs":{"a/b":{"const":true}}}`:                                     `true`,
		`{"type":"array","items":{"const":1},"uniqueItems":true}`:                                    `[1]`,
		`{"prefixItems":[{"const":1},{"const":2},{"const":3}]}`:                                      `[1,2,3]`,
		`{"properties":{"next":{"$ref":"#"},"a":{"const":1}}}`:                                       `{"next":{"a":1},"a":1}`,
		`{"properties":{"big":{"minItems":1e9},"a":{"const":1}},"required":["a"]}`:                   `{"a":1}`,
	} {
		for seed := range uint64(10) {
			got, err := generate(schema, seed<<32|seed, 3)
			require.NoError(t, err, schema)
			assert.Equal(t, want, got, schema)
		}
	}
}

func TestSchemasThatCannotBeMet(t *testing.T) {
	for schema, want := range map[string]string{
		`{"required":["n"],"properties":{"n":{"type":"integer","minimum":5,"maximum":4}}}`: "at $.n, no number",
		`{"required":["a"],"additionalProperties":false}`:                                  "at $.a, the schema allows no value",
		`{"required":["a"],"properties":{"a":{"$ref":"#"}}}`:                               "requires a copy of itself",
		`{"required":["a"],"properties":{"a":"string"}}`:                                   `"string" is not a schema`,
		`{"type":"array","minItems":3,"uniqueItems":true,"items":{"type":"boolean"}}`:      "at $[2], found no value",
		`{"type":"string","minLength":5,"maxLength":4}`:                                    "minLength",
		`{"type":"string","pattern":"^(?!a)"}`:                                             "no lookaround",
		`{"type":"string","not":{"pattern":"^(?!a)"}}`:                                     "no lookaround",
		`{"type":"object","unevaluatedProperties":false}`:                                  "unevaluatedProperties is not supported",
		`{"allOf":[{"type":"string"},{"type":"null"}]}`:                                    "no type is allowed",
		`{"type":"dict"}`:                    `the type "dict" is unknown`,
		`{"enum":[]}`:                        "enum is empty",
		`{"anyOf":[]}`:                       "is empty",
		`{"$ref":"#"}`:                       "without end",
		`{"$ref":"other.json"}`:              "leads to nothing",
		`{"$ref":"#/$defs/a"}`:               "leads to nothing",
		`{"type":"array","minItems":1e9}`:    "too large",
		`{"type":"string","minLength":1e18}`: "too large",
		`{"minimum":1e999999}`:               "out of range",
	} {
		_, err := generate(schema, 1, 3)
		assert.ErrorContains(t, err, want, schema)
	}
}

func TestStringsGrowToTheWordsAskedFor(t *testing.T) {
	const schema = `{"properties":{"a":{"type":"string"},"b":{"enum":["x y"]},"c":{"items":{"type":"string","minLength":1}}}}`
	for words := 2; words < 30; words++ {
		got, err := generate(schema, 1, words)
		require.NoError(t, err)
		assert.Len(t, strings.Fields(got), words, got)
	}
}

func FuzzGenerate(f *testing.F) {
	f.Add(`{"properties":{"a":{"anyOf":[{"$ref":"#"},{"type":"string","pattern":"^[a-c]{2,}x*$"}]},"n":{"minimum":0.5,"multipleOf":3}},"required":["a"]}`)
	f.Add(`{"items":[{"enum":[1,2]}],"minItems":2,"uniqueItems":true,"contains":{"type":"integer"},"if":{"maxItems":2},"then":{"not":{}}}`)
	f.Fuzz(func(t *testing.T, schema string) {
		if got, err := generate(schema, 1, 5); err == nil {
			assert.True(t, json.Valid([]byte(got)), got)
		}
	})
}
