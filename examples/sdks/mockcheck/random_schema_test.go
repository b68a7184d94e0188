package mockcheck

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// randomSchema mixes keywords with no regard to whether any value can meet them.
func randomSchema(r *rand.Rand, depth int) string {
	pick := func(options ...string) string { return options[r.IntN(len(options))] }
	keywords := map[string]bool{}
	var members []string
	add := func(keyword, value string) {
		if !keywords[keyword] {
			keywords[keyword], members = true, append(members, fmt.Sprintf("%q:%s", keyword, value))
		}
	}
	for range 1 + r.IntN(4) {
		switch kind := r.IntN(7 + 4*min(depth, 1)); kind {
		case 0, 1:
			add("type", pick(`"string"`, `"integer"`, `"number"`, `"boolean"`, `"array"`, `"object"`, `["string","null"]`))
		case 2:
			add(pick("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), pick("-3", "0", "0.25", "1", "40"))
		case 3:
			add(pick("min", "max")+pick("Length", "Items", "Properties", "Contains"), pick("0", "1", "3", "9"))
		case 4:
			add("required", pick(`["a"]`, `["a","b"]`, `["c"]`))
		case 5:
			add("enum", pick(`[1,2,"a"]`, `[null,[1],{"a":1}]`, `[0.25,true]`))
		case 6:
			add("multipleOf", pick("2", "0.5", "0.3"))
			add("pattern", pick(`"^[a-f]+$"`, `"\\d"`, `"^\\S*$"`))
			add("uniqueItems", "true")
		case 7:
			add(pick("properties", "patternProperties"), fmt.Sprintf(`{"a":%s,"b":%s}`, randomSchema(r, depth-1), randomSchema(r, depth-1)))
		case 8:
			add(pick("anyOf", "oneOf", "allOf", "prefixItems"), fmt.Sprintf("[%s,%s]", randomSchema(r, depth-1), randomSchema(r, depth-1)))
		default:
			add(pick("items", "additionalProperties", "not", "contains", "if", "then", "else", "propertyNames"), randomSchema(r, depth-1))
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

func TestARandomSchemaIsMetOrRefused(t *testing.T) {
	const schemas = 3000
	met := 0
	for seed := range uint64(schemas) {
		schema := randomSchema(rand.New(rand.NewPCG(seed, 0)), 3)
		text, ok := structured(t, seed, schema)
		if !ok {
			assert.Contains(t, text, "the mock cannot meet the output's schema")
			continue
		}
		met++
		compile(t, schema).check(t, text)
	}
	t.Logf("met %d of %d", met, schemas)
	assert.Greater(t, met, schemas*3/4)
}
