package openai

import (
	"slices"
	"strings"

	"reins/internal/core/run"
)

// Limits on the conversation before the last message. The oldest messages are dropped, because
// rejecting the request would make a long chat impossible to continue.
const (
	maxHistoryMessages = 1000
	maxHistoryBytes    = 1 << 20
	maxEarlierImages   = 4
	// maxInlineHistoryBytes keeps the prompt within one program argument, which Linux limits to 128
	// KiB.
	maxInlineHistoryBytes = 64 << 10
)

// readsTranscript reports whether earlier turns belong in the session's transcript. Other agents,
// including those on a runner, get them inside the message. The echo agent needs no history, and
// would double its answer with every turn if the message held it.
func readsTranscript(a run.Agent) bool {
	return a.Capabilities.ReadsTranscript || a.Capabilities.Diagnostic
}

// splitBlocks returns a message's text and its images, and drops all other blocks.
func splitBlocks(m run.Message) (text string, images []run.Block) {
	var texts []string
	for _, b := range m.Blocks {
		switch b.Type {
		case run.BlockText:
			texts = append(texts, b.Text)
		case run.BlockFile:
			images = append(images, b)
		}
	}
	return joinParagraphs(texts), images
}

func joinParagraphs(texts []string) string {
	texts = slices.DeleteFunc(texts, func(s string) bool { return strings.TrimSpace(s) == "" })
	return strings.ToValidUTF8(strings.Join(texts, "\n\n"), "\uFFFD")
}

// recentMessages returns the end of a conversation, within the limits on bytes and images. It omits
// the caller's tool calls and their results.
func recentMessages(messages []run.Message, bytes, images int) (kept []run.Message) {
	for _, m := range slices.Backward(messages) {
		if bytes <= 0 || len(kept) == maxHistoryMessages {
			break
		}
		text, attached := splitBlocks(m)
		if len(attached) > 0 && (len(attached) > images || m.Role != run.RoleUser) {
			text = joinParagraphs([]string{text, "[An image is no longer shown.]"})
			attached = nil
		}
		if text != "" || attached != nil {
			m = run.TextMessage(m.Role, truncateAtWord(text, bytes))
			m.Blocks = append(m.Blocks, attached...)
			kept = append(kept, m)
			bytes -= len(text)
			images -= len(attached)
		}
	}
	slices.Reverse(kept)
	return kept
}

// truncateAtWord cuts text between words, because the leak check would not recognise half of a
// credential.
func truncateAtWord(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.TrimRightFunc(run.Head(text, bytes), func(r rune) bool { return '!' <= r && r <= '~' }) + "…"
}

// inlineHistory puts the earlier messages in front of the last message, for an agent that takes a
// single prompt.
func inlineHistory(earlier []run.Message, message string) string {
	if len(earlier) == 0 {
		return message
	}
	lines := []string{"The conversation so far:"}
	for _, m := range earlier {
		lines = append(lines, string(m.Role)+": "+m.Text())
	}
	return strings.Join(append(lines, "The user now says:", message), "\n\n")
}
