package wire

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
)

// A Message is one message of a prompt, in a form that does not depend on the API.
type Message struct{ Role, Text string }

// Messages returns the prompt's messages, without reasoning and without the arguments of earlier tool calls.
func (r *Request) Messages() []Message {
	var all conversation
	if text := textOf(r.system); text != "" {
		all.add("system", text)
	}
	for _, item := range repeated(r.turns) {
		all.addItem(item)
	}
	return all
}

type conversation []Message

// add merges an assistant's turn into one message, because Responses and Gemini send it in several pieces.
func (c *conversation) add(role, text string) {
	if n := len(*c); n > 0 && role == "assistant" && (*c)[n-1].Role == role {
		(*c)[n-1].Text = joinText((*c)[n-1].Text, text)
		return
	}
	*c = append(*c, Message{role, text})
}

func (c *conversation) addItem(item any) {
	m, ok := item.(map[string]any)
	role, _ := m["role"].(string)
	switch {
	case !ok:
		c.add("user", textOf(item))
	case m["type"] == "function_call_output":
		c.add("tool", textOf(m["output"]))
	case m["type"] == "function_call", m["type"] == "reasoning":
		c.add("assistant", "")
	default:
		// The Messages API puts tools' results among the blocks of a user's message.
		before := len(*c)
		for _, block := range repeated(m["content"]) {
			if block, _ := block.(map[string]any); block["type"] == "tool_result" {
				c.add("tool", textOf(block["content"]))
			}
		}
		if text := textOf(m["content"]); text != "" || len(*c) == before {
			c.add(cmp.Or(roleAliases[role], role, "user"), text)
		}
	}
}

var roleAliases = map[string]string{"developer": "system", "function": "tool"}

// textOf returns the text of a string, a content block or a list of those.
func textOf(content any) string {
	switch v := content.(type) {
	case string:
		return v
	case float64: // a token id
		return fmt.Sprint(v)
	case map[string]any:
		return textOf(v["text"])
	case []any:
		text := ""
		for _, block := range v {
			text = joinText(text, textOf(block))
		}
		return text
	}
	return ""
}

// joinText puts a newline between two texts, unless white space is there already.
func joinText(a, b string) string {
	if a == "" || b == "" || strings.TrimRightFunc(a, unicode.IsSpace) != a || strings.TrimLeftFunc(b, unicode.IsSpace) != b {
		return a + b
	}
	return a + "\n" + b
}
