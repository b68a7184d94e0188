package wire

import (
	"cmp"
	"encoding/json"
	"strings"
)

// geminiSchema returns the schema in one of two fields of a Gemini body, or nil.
// The first field holds JSON Schema, and the second Google's subset of OpenAPI.
func geminiSchema(object any, jsonSchemaField, openAPIField string) json.RawMessage {
	if v := field(object, jsonSchemaField); v != nil {
		return encode(v)
	}
	if v := field(object, openAPIField); v != nil {
		return encode(fromOpenAPI(v))
	}
	return nil
}

// fromOpenAPI rewrites Google's form as JSON Schema. It has types in capitals, and sizes and every enum as strings.
func fromOpenAPI(v any) any {
	in, ok := v.(map[string]any)
	if !ok {
		return v
	}
	typeName, _ := in["type"].(string)
	typeName = strings.ToLower(typeName)
	unquote := func(v any) any {
		if s, ok := v.(string); ok && json.Valid([]byte(s)) {
			return json.RawMessage(s)
		}
		return v
	}
	each := func(v any, convert func(any) any) (all []any) {
		for _, item := range repeated(v) {
			all = append(all, convert(item))
		}
		return all
	}
	out := map[string]any{}
	for name, v := range in {
		name = camelCase(name)
		switch name {
		case "type":
			if typeName != "type_unspecified" && typeName != "" {
				out[name] = typeName
			}
		case "minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties":
			out[name] = unquote(v)
		case "enum":
			out[name] = v
			if cmp.Or(typeName, "string") != "string" {
				out[name] = each(v, unquote)
			}
		case "items", "additionalProperties":
			out[name] = fromOpenAPI(v)
		case "anyOf":
			out[name] = each(v, fromOpenAPI)
		case "properties", "defs", "$defs":
			members, _ := v.(map[string]any)
			converted := map[string]any{}
			for key, s := range members {
				converted[key] = fromOpenAPI(s)
			}
			out[name] = converted
		case "ref":
			out["$ref"] = v
		default:
			out[name] = v
		}
	}
	return out
}
