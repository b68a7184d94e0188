package stream

import (
	"slices"
	"strings"
)

// Finish reasons, in lower case. Gateways pass on their providers' own, so every API takes them all.
var (
	// noFinish is what some servers write in place of null.
	noFinish = []string{"", "null", "finish_reason_unspecified"}
	// goodFinishes say that the model ended its turn, called a tool, or reached a limit on length.
	goodFinishes = []string{
		"stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete", "completed", "pause_turn", "compaction",
		"tool_calls", "tool_call", "tool_use", "function_call",
		"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded",
	}
	// badFinishes are prefixes, because servers add the cause: "content_filter: PROHIBITED_CONTENT".
	badFinishes = []string{
		"error", "abort", "cancel", "failed", "network_error", "insufficient_system_resource",
		"content_filter", "refusal", "sensitive", "guardrail_intervened",
		"safety", "recitation", "language", "other", "blocklist", "prohibited_content", "spii", "model_armor", "escalation",
		"image_", "no_image", "malformed_", "unexpected_tool_call", "too_many_tool_calls", "missing_thought_signature",
	}
)

func (e *event) finishWith(reason string) {
	name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(reason)), "-", "_")
	if slices.Contains(noFinish, name) {
		return
	}
	e.finish = true
	switch {
	case slices.ContainsFunc(badFinishes, func(bad string) bool { return strings.HasPrefix(name, bad) }):
		e.stopped(reason)
	case !slices.Contains(goodFinishes, name):
		e.unknownFinish = reason
	}
}

func (e *event) stopped(reason string) { e.fail(InStream, stoppedBy+reason) }

const stoppedBy = "the server stopped the reply: "
