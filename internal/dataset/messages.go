package dataset

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	openai "github.com/sashabaranov/go-openai"
)

var roles = map[string]string{
	"human": openai.ChatMessageRoleUser, "user": openai.ChatMessageRoleUser,
	"gpt": openai.ChatMessageRoleAssistant, "assistant": openai.ChatMessageRoleAssistant,
	"chatgpt": openai.ChatMessageRoleAssistant, "bing": openai.ChatMessageRoleAssistant,
	"bard": openai.ChatMessageRoleAssistant, "model": openai.ChatMessageRoleAssistant,
	"system": openai.ChatMessageRoleSystem, "developer": openai.ChatMessageRoleDeveloper,
	"tool": openai.ChatMessageRoleTool, "function": openai.ChatMessageRoleFunction,
	// Tool use as ShareGPT files write it: plain text, with no call to refer to.
	"functioncall": openai.ChatMessageRoleAssistant, "observation": openai.ChatMessageRoleTool,
}

// conversation cuts a list of messages to the turns that are wanted.
func (r *PromptReader) conversation(list *field) (Prompt, error) {
	if list.empty() {
		return Prompt{}, skip("empty conversations")
	}
	items, err := list.objects()
	if err != nil {
		return Prompt{}, err
	}
	if len(items) == 0 {
		return Prompt{}, skip("empty conversations")
	}
	messages := make([]openai.ChatCompletionMessage, len(items))
	var users []int
	for i, item := range items {
		if messages[i].Role, err = readRole(item); err != nil {
			return Prompt{}, fmt.Errorf("message %d: %w", i+1, err)
		}
		if messages[i].Role == openai.ChatMessageRoleUser {
			users = append(users, i)
		}
	}
	if len(users) == 0 {
		return Prompt{}, skip("conversations with no user turn")
	}
	end := users[0]
	if r.turns == LastTurn {
		end = users[len(users)-1]
	}

	var p Prompt
	for i, m := range messages {
		if i > end && (r.turns != AllTurns || m.Role != openai.ChatMessageRoleUser) {
			continue
		}
		if err := readMessage(&m, items[i]); err != nil {
			return Prompt{}, fmt.Errorf("message %d: %w", i+1, err)
		}
		switch empty := isEmpty(m); {
		case empty && i == end:
			return Prompt{}, skip("empty prompts")
		case empty: // servers refuse a message with no content
			r.Notes.add("empty messages left out", 1)
		case i <= end:
			p.Chat.Messages = append(p.Chat.Messages, m)
		default:
			p.FollowUps = append(p.FollowUps, m)
		}
	}
	return p, nil
}

func isEmpty(m openai.ChatCompletionMessage) bool {
	hasPart := slices.ContainsFunc(m.MultiContent, func(p openai.ChatMessagePart) bool {
		return p.ImageURL != nil || strings.TrimSpace(p.Text) != ""
	})
	return strings.TrimSpace(m.Content) == "" && !hasPart && len(m.ToolCalls) == 0 && m.FunctionCall == nil && m.ToolCallID == ""
}

func readRole(message fields) (string, error) {
	f, err := message.find("role", "from")
	if err != nil {
		return "", err
	}
	if f == nil {
		return "", fmt.Errorf(`it has %s: it needs "role" or "from"`, message.labels())
	}
	role, ok := roles[fold(f.scalar())]
	if !ok {
		return "", f.errorf("is not a known speaker: use user, human, assistant, gpt, system or tool")
	}
	return role, nil
}

func readMessage(m *openai.ChatCompletionMessage, message fields) error {
	for _, f := range message {
		var err error
		switch f.name {
		case "name":
			err = f.decode(&m.Name)
		case "toolcalls":
			err = f.decode(&m.ToolCalls)
		case "toolcallid":
			err = f.decode(&m.ToolCallID)
		case "functioncall":
			err = f.decode(&m.FunctionCall)
		}
		if err != nil {
			return err
		}
	}
	content, err := message.find("content", "value", "text")
	if err != nil {
		return err
	}
	if content == nil && isEmpty(*m) {
		return fmt.Errorf(`it has %s: it needs "content" or "value"`, message.labels())
	}
	return readContent(m, content)
}

func readContent(m *openai.ChatCompletionMessage, content *field) (err error) {
	if content == nil || !content.isArray() {
		m.Content, err = content.text()
		return err
	}
	parts, err := content.objects()
	if err != nil {
		return err
	}
	for _, fs := range parts {
		part, err := readPart(fs)
		if err != nil {
			return err
		}
		if part.Text != "" || part.ImageURL != nil {
			m.MultiContent = append(m.MultiContent, part)
		}
	}
	return nil
}

func readPart(fs fields) (part openai.ChatMessagePart, err error) {
	text, textErr := fs.find("text")
	image, imageErr := fs.find("imageurl")
	kind, kindErr := fs.find("type")
	switch err = errors.Join(textErr, imageErr, kindErr); {
	case err != nil:
	case !image.empty():
		part.Type, part.ImageURL = openai.ChatMessagePartTypeImageURL, &openai.ChatMessageImageURL{}
		if image.isString() {
			part.ImageURL.URL = image.scalar()
		} else {
			err = image.decode(part.ImageURL)
		}
	case text != nil:
		part.Type = openai.ChatMessagePartTypeText
		part.Text, err = text.text()
	case kind.empty() || fold(kind.scalar()) == "text":
		err = fmt.Errorf(`a part of the content has %s: it needs "text" or "image_url"`, fs.labels())
	default:
		// go-openai's types would drop it, and the request would be a different one.
		err = skip("records with content other than text and images")
	}
	return part, err
}

func (f *field) decode(into any) error {
	if err := json.Unmarshal([]byte(f.raw), into); err != nil {
		return f.errorf("is not in the form that the chat API takes: %w", err)
	}
	return nil
}

// settings copies the length limit, and whatever else shapes the reply.
func (r *PromptReader) settings(chat *openai.ChatCompletionRequest, fs fields, batch bool) error {
	for _, name := range limitNames {
		limit, err := fs.find(name)
		if err != nil {
			return err
		}
		if limit.empty() {
			continue
		}
		if chat.MaxCompletionTokens, err = limit.count(r.style); err != nil {
			return err
		}
		if chat.MaxCompletionTokens == 0 {
			return limit.errorf("allows no reply: give a length limit of 1 or more, or none")
		}
		break
	}
	for _, f := range fs {
		if !f.isJSON || f.empty() {
			continue
		}
		into := setting(chat, f.name)
		switch {
		case f.name == "stop" && f.isString():
			chat.Stop = []string{f.scalar()}
		case into != nil:
			if f.isString() && json.Valid([]byte(f.scalar())) {
				f.raw = strings.TrimSpace(f.scalar()) // some exports keep numbers and lists as strings
			}
			if err := f.decode(into); err != nil {
				return err
			}
			if f.name == "temperature" && chat.Temperature == 0 {
				r.Notes.add("records whose temperature of 0 is not sent (set it on the endpoint)", 1)
			}
		case batch && !isRead(f.name):
			r.Notes.add(fmt.Sprintf("records whose %s is not sent", quote(f.label)), 1)
		}
	}
	return nil
}

func setting(chat *openai.ChatCompletionRequest, name string) any {
	switch name {
	case "tools":
		return &chat.Tools
	case "toolchoice":
		return &chat.ToolChoice
	case "paralleltoolcalls":
		return &chat.ParallelToolCalls
	case "responseformat":
		return &chat.ResponseFormat
	case "reasoningeffort":
		return &chat.ReasoningEffort
	case "temperature":
		return &chat.Temperature
	case "topp":
		return &chat.TopP
	case "presencepenalty":
		return &chat.PresencePenalty
	case "frequencypenalty":
		return &chat.FrequencyPenalty
	case "stop":
		return &chat.Stop
	}
	return nil
}

// isRead reports whether a field of a batch request is read elsewhere, or is the endpoint's to decide.
func isRead(name string) bool {
	return slices.Contains(slices.Concat(promptNames, messageNames, limitNames, []string{"system", "model", "stream", "streamoptions"}), name)
}
