package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	openai "github.com/sashabaranov/go-openai"

	"github.com/streamslo/streamslo/internal/setting"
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

// conversation cuts a list of messages to the turns that are wanted. whole says that the list is one request's, which is cut only if an option asks.
func (r *PromptReader) conversation(list *field, userTurns, whole bool) (Prompt, error) {
	if list.empty() {
		return Prompt{}, skip("empty conversations")
	}
	turns := r.turns
	// A list of texts in "input" is a batch of embeddings.
	whole = whole && turns == FirstTurn && (!userTurns || list.name == "input")
	if userTurns {
		turns = cmp.Or(turns, AllTurns)
		for i := range list.open() {
			if item := &list.children[i]; item.isString() {
				*item = field{raw: "{}", isJSON: true, children: fields{{label: "content", name: "content", raw: item.raw, isJSON: true}}}
			}
		}
	}
	items, err := list.objects()
	if err != nil {
		return Prompt{}, err
	}
	if len(items) == 0 {
		return Prompt{}, skip("empty conversations")
	}
	// Messages that hold nothing but their text are the user's, or alternate with the assistant's as in SGLang's files.
	noRoles := !slices.ContainsFunc(items, func(m fields) bool { return len(m) != 1 || !m.has(contentNames...) })
	messages := make([]openai.ChatCompletionMessage, len(items))
	var users []int
	for i, item := range items {
		switch {
		case !noRoles:
			if messages[i].Role, err = readRole(item); err != nil {
				return Prompt{}, fmt.Errorf("message %d: %w", i+1, err)
			}
		case userTurns || i%2 == 0:
			messages[i].Role = openai.ChatMessageRoleUser
		default:
			messages[i].Role = openai.ChatMessageRoleAssistant
		}
		if messages[i].Role == openai.ChatMessageRoleUser {
			users = append(users, i)
		}
	}
	if len(users) == 0 {
		return Prompt{}, skip("conversations with no user turn")
	}
	asked, last := users[0], users[len(users)-1]
	if turns == LastTurn || whole {
		asked = last
	}
	end := asked
	if whole {
		end = len(messages) - 1
	}

	var p Prompt
	for i, m := range messages {
		if i > end && (turns != AllTurns || m.Role != openai.ChatMessageRoleUser) {
			list.children[i].used = true // left out by choice
			continue
		}
		if err := readMessage(&m, items[i]); err != nil {
			return Prompt{}, fmt.Errorf("message %d: %w", i+1, err)
		}
		switch empty := isEmpty(m); {
		case empty && i == asked:
			return Prompt{}, skip("empty prompts")
		case empty: // servers refuse a message with no content
			r.Notes.add("empty messages left out")
		case i <= end:
			p.Chat.Messages = append(p.Chat.Messages, m)
		default:
			p.FollowUps = append(p.FollowUps, m)
		}
	}
	if turns == FirstTurn {
		r.Notes.addMany("messages left out after the first user turn ("+setting.LastTurn.String()+" sends them)", last-asked)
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
	f, err := message.use(roleNames...)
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
	for i := range message {
		var err error
		switch f := &message[i]; f.name {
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
	content, err := message.find(contentNames...)
	if err != nil {
		return err
	}
	if content == nil && isEmpty(*m) {
		return fmt.Errorf(`it has %s: it needs "content" or "value"`, message.labels())
	}
	return readContent(m, content)
}

func readContent(m *openai.ChatCompletionMessage, content *field) (err error) {
	if content == nil {
		return nil
	}
	if !content.isArray() {
		content.used = true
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
	image, imageErr := fs.use("imageurl")
	kind, kindErr := fs.use("type")
	err = errors.Join(textErr, imageErr, kindErr)
	switch {
	case err != nil:
	case !image.empty():
		part.Type, part.ImageURL = openai.ChatMessagePartTypeImageURL, &openai.ChatMessageImageURL{}
		if image.isString() {
			part.ImageURL.URL = image.scalar()
		} else {
			err = image.decode(part.ImageURL)
		}
	case text != nil:
		part.Type, text.used = openai.ChatMessagePartTypeText, true
		part.Text, err = text.text()
	case fs.has("inlinedata", "filedata") || !kind.empty() && fold(kind.scalar()) == "image":
		err = skip("records with an image or file that is not an image_url")
	case kind.empty() || fold(kind.scalar()) == "text":
		err = fmt.Errorf(`a part of the content has %s: it needs "text" or "image_url"`, fs.labels())
	default:
		// go-openai's types would drop it, and the request would be a different one.
		err = skip("records with content other than text and images")
	}
	return part, err
}
