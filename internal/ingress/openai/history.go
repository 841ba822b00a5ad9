package openai

import (
	"slices"
	"strings"

	"reins/internal/core/run"
)

// Limits on what is taken of the conversation before the last message. The oldest
// goes first: to refuse would leave a long chat with no way on.
const (
	maxHistoryMessages = 1000
	maxHistoryBytes    = 1 << 20
	maxEarlierImages   = 4
	// maxRetoldBytes leaves room in a program's argument, which Linux limits to 128 KiB.
	maxRetoldBytes = 64 << 10
)

// readsTranscript reports whether an agent finds earlier turns in its session. The
// others are given one text, and a runner is sent no transcript. The echo agent
// wants neither, and would double its answer with each turn if it were retold.
func readsTranscript(a run.Agent) bool {
	return a.Capabilities.ReadsTranscript || a.Capabilities.Diagnostic
}

// split parts a message's words from its images, and drops the rest.
func split(m run.Message) (text string, images []run.Block) {
	var texts []string
	for _, b := range m.Blocks {
		switch b.Type {
		case run.BlockText:
			texts = append(texts, b.Text)
		case run.BlockFile:
			images = append(images, b)
		}
	}
	return paragraphs(texts), images
}

func paragraphs(texts []string) string {
	return strings.ToValidUTF8(strings.Join(slices.DeleteFunc(texts, func(s string) bool { return strings.TrimSpace(s) == "" }), "\n\n"), "\uFFFD")
}

// latest returns the end of a conversation, without the caller's tool calls and their results.
func latest(messages []run.Message, bytes, images int) (kept []run.Message) {
	for _, m := range slices.Backward(messages) {
		if bytes <= 0 || len(kept) == maxHistoryMessages {
			break
		}
		text, shown := split(m)
		if len(shown) > 0 && (len(shown) > images || m.Role != run.RoleUser) {
			text, shown = paragraphs([]string{text, "[An image is no longer shown.]"}), nil
		}
		if text != "" || shown != nil {
			m = run.TextMessage(m.Role, shorten(text, bytes))
			m.Blocks = append(m.Blocks, shown...)
			kept, bytes, images = append(kept, m), bytes-len(text), images-len(shown)
		}
	}
	slices.Reverse(kept)
	return kept
}

// shorten cuts between words, since the leak check would not know half a credential.
func shorten(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.TrimRightFunc(run.Head(text, bytes), func(r rune) bool { return '!' <= r && r <= '~' }) + "…"
}

// retell puts a conversation before its last message, for an agent that takes one text.
func retell(earlier []run.Message, message string) string {
	if len(earlier) == 0 {
		return message
	}
	lines := []string{"The conversation so far:"}
	for _, m := range earlier {
		lines = append(lines, string(m.Role)+": "+m.Text())
	}
	return strings.Join(append(lines, "The user now says:", message), "\n\n")
}
