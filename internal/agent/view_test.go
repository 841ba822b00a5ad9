package agent

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/testkit/expect"
)

// randomHistory returns messages in any order, with call ids that are missing, repeated or like
// those that the view generates.
func randomHistory(r *rand.Rand) []run.Message {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	id := func() string { return pick("", "a", "b", "call_2", "call_3") }
	history := make([]run.Message, r.IntN(30))
	for i := range history {
		m := run.Message{Role: run.Role(pick("user", "assistant", "assistant", "tool", "tool", "summary")), RunID: fmt.Sprint(i / 4)}
		for range r.IntN(4) {
			b := run.Block{Type: run.BlockText, Text: pick("", " \n", "words")}
			switch kind := r.IntN(3); {
			case m.Role == run.RoleUser && kind > 0:
				b = run.Block{Type: run.BlockFile, File: &run.FileInfo{MIME: pick("image/png", "image/png", "text/csv"), Size: 1 << r.IntN(24)}}
			case m.Role == run.RoleAssistant && kind == 1:
				b = run.Block{Type: run.BlockToolCall, ID: id(), Name: "tool"}
			case m.Role == run.RoleAssistant && kind == 2:
				b.Type = run.BlockThinking
				b.Opaque = []byte(`{}`)
			}
			m.Blocks = append(m.Blocks, b)
		}
		if m.Role == run.RoleTool {
			m.Blocks = []run.Block{{Type: run.BlockToolResult, ID: id(), Text: "result"}}
			m.Blocks[0].Images = slices.Repeat([]run.FileInfo{{MIME: "image/png", Size: 1}}, r.IntN(3))
		} else if m.Role == run.RoleAssistant && r.IntN(6) == 0 {
			m.Stop = run.StopError
			m.Error = &run.Error{Code: run.Code(pick("model_rejected", "timeout"))}
		} else if m.Role == run.RoleAssistant {
			m.Simplified = r.IntN(8) == 0
		}
		history[i] = m
	}
	return history
}

// viewProblem says why a provider would refuse some messages, or returns "".
func viewProblem(messages []run.Message) string {
	var open []run.Block
	used := map[string]bool{"": true}
	images := 0
	size := 0
	for i, m := range messages {
		switch {
		case m.Role == run.RoleTool && len(open) > 0 && len(m.Blocks) == 1 && m.Blocks[0].ID == open[0].ID:
			open = open[1:]
			continue
		case m.Role == run.RoleTool || len(open) > 0:
			return "calls and results do not pair"
		case isSummary(m), i == 0 && m.Role != run.RoleUser, i > 0 && m.Role == messages[i-1].Role:
			return "a role is out of turn"
		case !slices.ContainsFunc(m.Blocks, func(b run.Block) bool { return b.Type != run.BlockThinking }):
			return "a message is empty"
		}
		for _, b := range m.Blocks {
			switch {
			case b.Type == run.BlockText && strings.TrimSpace(b.Text) == "":
				return "a text is empty"
			case b.Type == run.BlockToolCall && used[b.ID]:
				return "an id is empty or repeated"
			case b.Type == run.BlockToolCall:
				used[b.ID] = true
				open = append(open, b)
			case b.Type == run.BlockFile:
				images++
				size += b.File.Size
				if !b.File.IsImage() || images > maxImages || size > maxImageBytes {
					return "a file cannot be shown"
				}
			}
		}
	}
	if len(open) > 0 {
		return "the last call has no result"
	}
	return ""
}

func TestViewOfAnyHistoryIsWellFormed(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3000) {
		history := randomHistory(rand.New(rand.NewPCG(seed, 0)))
		stored := string(run.JSON(history))
		for _, plain := range []bool{false, true} {
			shown := view{plain: plain, attachmentPath: func(run.FileInfo) string { return "path" }}.messages(history)
			if problem := viewProblem(shown); problem != "" {
				t.Fatalf("seed %d, plain %v: %s in %s", seed, plain, problem, run.JSON(shown))
			}
		}
		if string(run.JSON(history)) != stored {
			t.Fatalf("seed %d: the view changed the history", seed)
		}
	}
}

func TestAToollessViewHasNoSummaryThatWasNotMadeForIt(t *testing.T) {
	t.Parallel()
	history := []run.Message{run.TextMessage(run.RoleSummary, "the file says plum"), run.TextMessage(run.RoleUser, "hi")}
	if shown := string(run.JSON(view{noTools: true}.messages(history))); strings.Contains(shown, "plum") {
		t.Errorf("it is shown %s", shown)
	}
}

func TestCompactionOfAnyHistoryIsBounded(t *testing.T) {
	t.Parallel()
	for seed := range uint64(1000) {
		r := rand.New(rand.NewPCG(seed, 1))
		l := loop{history: randomHistory(r)}
		keep := r.IntN(300)
		kept := l.history[l.cutIndex(keep):]
		if len(kept) > 0 && kept[0].Role == run.RoleTool {
			t.Fatalf("seed %d: a result is parted from its call", seed)
		}
		last := lastIndex(kept, func(m run.Message) bool { return m.Role != run.RoleTool && !isSummary(m) })
		if last > 0 && model.Tokens(kept...) > keep {
			t.Fatalf("seed %d: %d tokens stay, not %d", seed, model.Tokens(kept...), keep)
		}
		if text := historyText(strings.Repeat("é", r.IntN(500)), l.history, 100+keep); len(text) > 100+keep {
			t.Fatalf("seed %d: the digest is %d bytes, not %d", seed, len(text), 100+keep)
		}
	}
}

func TestImagesFromToolsFollowAllResultsAndAreHiddenFromGuests(t *testing.T) {
	t.Parallel()
	scan := []run.FileInfo{{ID: "scan", MIME: "image/png"}}
	history := []run.Message{
		run.TextMessage(run.RoleUser, "look"),
		{Role: run.RoleAssistant, Blocks: []run.Block{{Type: run.BlockToolCall, ID: "a"}, {Type: run.BlockToolCall, ID: "b"}}},
		{Role: run.RoleTool, Blocks: []run.Block{{Type: run.BlockToolResult, ID: "a", Images: scan}}},
		{Role: run.RoleTool, Blocks: []run.Block{{Type: run.BlockToolResult, ID: "b"}}},
	}
	shown := view{}.messages(history)
	expect.Equal(t, "messages", len(shown), 5)
	expect.Equal(t, "the last role", shown[4].Role, run.RoleUser)
	expect.Equal(t, "its image", *shown[4].Blocks[1].File, scan[0])
	expect.Lacks(t, string(run.JSON(view{noTools: true}.messages(history))), "scan")
	expect.Lacks(t, string(run.JSON(view{plain: true}.messages(history))), "scan")
}
