package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"time"
)

const tokenizeTimeout = 30 * time.Second

// Apart returns a client for the same endpoint with connections of its own. Calls that are not
// measured go through one, or they would take a connection that was opened for a request. Close it after use.
func (c *HTTP) Apart() *HTTP { return NewHTTP(c.cfg) }

// A Tokenizer asks a server how many input tokens a request has. It is not safe for concurrent use.
type Tokenizer struct {
	http *HTTP
	// llamaCpp says that the server has proved to speak llama.cpp's dialect, and not that of vLLM and SGLang.
	llamaCpp bool
}

// NewTokenizer returns a Tokenizer for c's server. Close it after use.
func NewTokenizer(c *HTTP) *Tokenizer { return &Tokenizer{http: c.Apart()} }

// Close closes its connections.
func (t *Tokenizer) Close() { t.http.Close() }

// templateFields are those of a request's body that change what a chat template makes of it.
var templateFields = []string{
	"chat_template", "chat_template_kwargs", "add_generation_prompt", "continue_final_message", "add_special_tokens", "reasoning_effort",
}

// Count returns the tokens that the server would count as r's input, its chat template included.
func (t *Tokenizer) Count(ctx context.Context, r *Request) (int, error) {
	body, err := t.http.Encode(r)
	if err != nil {
		return 0, err
	}
	var sent map[string]any
	if err := json.Unmarshal(body.JSON, &sent); err != nil {
		return 0, err
	}
	ask := map[string]any{}
	if model := r.model(t.http.cfg.Model); model != "" {
		ask["model"] = model
	}
	for _, name := range templateFields {
		if value, ok := sent[name]; ok {
			ask[name] = value
		}
	}
	// An API that is sent bare text applies no template.
	prompt, bare := sent["prompt"].(string)
	if inputs, _ := sent["input"].([]any); len(inputs) == 1 {
		prompt, bare = inputs[0].(string)
	}
	if bare {
		ask["prompt"] = prompt
	} else {
		ask["messages"] = r.Chat.Messages
	}
	if !bare && len(r.Chat.Tools) > 0 {
		ask["tools"] = r.Chat.Tools
	}

	if !t.llamaCpp {
		reply, err := t.post(ctx, "/tokenize", r.Header, ask)
		if err != nil || reply.count() > 0 {
			return reply.count(), err
		}
		t.llamaCpp = true // it finds no "content" in that, and answers with no tokens
	}
	if !bare {
		reply, err := t.post(ctx, "/apply-template", r.Header, ask)
		if err != nil {
			return 0, err
		}
		prompt = reply.Prompt
	}
	maps.DeleteFunc(ask, func(name string, _ any) bool { return name != "model" })
	ask["content"], ask["add_special"], ask["parse_special"] = prompt, true, true
	reply, err := t.post(ctx, "/tokenize", r.Header, ask)
	if err == nil && (reply.count() == 0 || prompt == "") {
		err = errors.New("POST /tokenize: the reply has no tokens")
	}
	return reply.count(), err
}

type tokenizeReply struct {
	Count  int               `json:"count"`
	Tokens []json.RawMessage `json:"tokens"`
	Prompt string            `json:"prompt"`
}

func (r tokenizeReply) count() int { return max(r.Count, len(r.Tokens)) }

// post calls an operation at the server's root. Its error holds the server's raw message, which may hold secrets.
func (t *Tokenizer) post(ctx context.Context, path string, header http.Header, ask map[string]any) (reply tokenizeReply, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("POST %s: %w", path, err)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, tokenizeTimeout)
	defer cancel()
	body, err := json.Marshal(ask)
	if err != nil {
		return reply, err
	}
	req, err := t.http.request(ctx, http.MethodPost, regexp.MustCompile(`/v\d\w*`+path).ReplaceAllString(t.http.resolve(path, ""), path), t.http.headerChoice.Load(), bytes.NewReader(body))
	if err != nil {
		return reply, withoutURL(err)
	}
	for name, values := range header {
		req.Header[http.CanonicalHeaderKey(name)] = values
	}
	req.Header["Idempotency-Key"] = nil // not sent: it lets net/http try again if the server had closed the connection
	resp, err := t.http.http.Do(req)
	if err != nil {
		return reply, withoutURL(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		status := readStatus(resp, "")
		status.Message = strings.TrimPrefix(status.Message, "POST "+req.URL.EscapedPath()+": ")
		return reply, status
	}
	if body, err = io.ReadAll(io.LimitReader(resp.Body, maxProbeBytes)); err == nil && json.Unmarshal(body, &reply) != nil {
		err = errors.New("the reply is not a tokenizer's")
	}
	return reply, err
}
