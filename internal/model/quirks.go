package model

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"reins/internal/core/run"
)

// A quirk is a way in which a model or its server departs from its API. Reins starts with those
// that are known of the service, and learns another when a rejected request succeeds with the
// workaround.
type quirk uint

const (
	responsesOnly    quirk = 1 << iota // the model is called through the Responses API
	completionTokens                   // max_completion_tokens in place of max_tokens
	noStreamOptions
	cacheMarks // a chat request is cached only up to a cache_control mark
	noCacheMarks
	noEncryptedReasoning
	needsSignatures // a thought signature is required even on another model's tool calls
	needsReasoning  // reasoning_content is required on every assistant message, even if empty
	shortCallIDs
	replyAfterTools
	noTools
	noImages
	noSampling
	fewerLevels
	olderThinking // Anthropic's token budget, or Ollama's true, in place of a level
	noThinking
)

// levelQuirks are learned separately for each thinking level, because a model that rejects a
// setting at one level may accept it at the others.
const levelQuirks = noSampling | fewerLevels | olderThinking | noThinking

// workaround says how a quirk shows, and what is done about it.
type workaround struct {
	quirk quirk
	// phrases identify the quirk in a server's error. They are in lower case.
	phrases []string
	// adapt changes a request, and returns a warning if that drops something that was asked for. It is
	// nil if only the encoding changes, in which case the codec tests the quirk.
	adapt func(*Request) (warning string)
}

// workarounds are tried in this order, so of two that an error could mean, the one that loses less
// comes first.
var workarounds = []workaround{
	// OpenAI
	{responsesOnly, []string{"v1/responses", "responses api"}, nil},
	{completionTokens, []string{"max_completion_tokens"}, nil},
	{noEncryptedReasoning, []string{"encrypted content is not supported", "reasoning.encrypted_content"}, nil},
	// Gemini
	{needsSignatures, []string{"thought_signature"}, nil},
	// DeepSeek and Kimi
	{needsReasoning, []string{"must be passed back", "reasoning_content is missing", "missing `reasoning_content`"}, nil},
	// Mistral's models, on any server
	{shortCallIDs, []string{"with a length of 9", "alphanumeric strings with length 9"}, shortenCallIDs},
	{replyAfterTools, []string{"role 'user' after role 'tool'", "roles must alternate"}, insertReplyAfterTools},
	// Many servers
	{noStreamOptions, []string{"stream_options"}, nil},
	{noCacheMarks, []string{"cache_control"}, nil},
	{noTools, []string{"does not support tools", "support tool use", "--enable-auto-tool-choice", "--jinja", "`tool calling` is not supported"}, dropTools},
	{noImages, []string{
		"support image input", "image input is not supported", "does not support image", "image_url is only supported",
		"unknown variant `image_url`", "not a multimodal model", "content must be a string", "image inputs are not supported",
	}, dropImages},
	{noSampling, []string{"temperature", "top_p"}, dropSampling},
	{fewerLevels, []string{"effort", "supported values", "think value"}, useNearestLevel},
	{olderThinking, []string{"adaptive", "output_config", "effort", "think value"}, nil},
	{noThinking, []string{"effort", "thinking.type", "support thinking", "thinking is not supported", "thinking: ", "think value", "'reasoning'"}, dropThinking},
}

// adapt returns a request as a model with these quirks takes it, and a warning for each thing that
// it had to leave out. The caller's messages are not modified.
func (q quirk) adapt(req Request) (adapted Request, warnings []string) {
	for _, w := range workarounds {
		if q&w.quirk == 0 || w.adapt == nil {
			continue
		}
		if warning := w.adapt(&req); warning != "" {
			warnings = append(warnings, warning)
		}
	}
	return req, warnings
}

// suggests reports whether an error could mean a quirk.
func (e *attemptError) suggests(q quirk) bool { return slices.Contains(quirksMeantBy(e), q) }

// quirksMeantBy returns the quirks that an error could mean, in the order in which to try them.
func quirksMeantBy(e *attemptError) (quirks []quirk) {
	for _, w := range workarounds {
		if e.kind == rejected && e.mentions(w.phrases...) {
			quirks = append(quirks, w.quirk)
		}
	}
	return quirks
}

// mapBlocks replaces the request's messages by copies in which change has been applied to each block.
func (r *Request) mapBlocks(change func(*run.Block)) {
	r.Messages = slices.Clone(r.Messages)
	for i := range r.Messages {
		r.Messages[i].Blocks = slices.Clone(r.Messages[i].Blocks)
		for j := range r.Messages[i].Blocks {
			change(&r.Messages[i].Blocks[j])
		}
	}
}

// shortenCallIDs gives each tool call an id of nine letters and digits.
func shortenCallIDs(req *Request) string {
	req.mapBlocks(func(b *run.Block) {
		if b.ID != "" {
			b.ID = fmt.Sprintf("%x", sha256.Sum256([]byte(b.ID)))[:9]
		}
	})
	return ""
}

// insertReplyAfterTools puts an assistant message between a tool's result and a user's message.
func insertReplyAfterTools(req *Request) string {
	var messages []run.Message
	for _, m := range normalizeMessages(req.Messages) {
		if last := len(messages) - 1; m.Role == run.RoleUser && last >= 0 && messages[last].Role == run.RoleTool {
			messages = append(messages, run.TextMessage(run.RoleAssistant, "I have the results."))
		}
		messages = append(messages, m)
	}
	req.Messages = messages
	return ""
}

func dropTools(req *Request) string {
	if len(req.Tools) == 0 {
		return ""
	}
	req.Tools = nil
	return "takes no tools, so it runs without them: check the server's tool parser, or choose another model"
}

func dropImages(req *Request) (warning string) {
	req.mapBlocks(func(b *run.Block) {
		if b.Type == run.BlockFile {
			*b = run.Block{Type: run.BlockText, Text: fmt.Sprintf("[The image %q is left out, because you cannot see images. Say so if it matters.]", b.File.Name)}
			warning = "takes no images, so it was not shown them: choose another model, or set images: true on this one if it does"
		}
	})
	return warning
}

func dropSampling(req *Request) string {
	if req.Temperature == nil && req.TopP == nil {
		return ""
	}
	req.Temperature, req.TopP = nil, nil
	return "takes no temperature or top_p, so it runs without them"
}

// useNearestLevel replaces a thinking level by the nearest of the three that all thinking models have.
func useNearestLevel(req *Request) string {
	asked := req.Thinking
	switch asked {
	case run.ThinkingOff, run.ThinkingMinimal:
		req.Thinking = run.ThinkingLow
	case run.ThinkingXHigh:
		req.Thinking = run.ThinkingHigh
	default:
		return ""
	}
	return fmt.Sprintf("does not take thinking: %s, so it runs with %s", asked, req.Thinking)
}

func dropThinking(req *Request) string {
	if req.Thinking == "" {
		return ""
	}
	req.Thinking = ""
	return "does not take this thinking setting, so it thinks as it does by default"
}
