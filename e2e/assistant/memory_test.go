package assistant

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/host/sandbox"
	"reins/internal/ingress/channel/channeltest"
	"reins/internal/ingress/channel/telegram/telegramtest"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// knowledgeModel makes the tool call in a message "call NAME INPUT", echoes a tool's result, and
// answers anything else with "ok".
func knowledgeModel(r modeltest.Request) modeltest.Turn {
	last := r.Last()
	if last.Role == run.RoleTool {
		return modeltest.Turn{Text: "result: " + last.Blocks[0].Text}
	} else if _, call, ok := strings.Cut(last.Text(), "call "); ok {
		name, input, _ := strings.Cut(call, " ")
		return modeltest.Turn{Calls: []modeltest.Call{{Name: name, Input: input}}}
	}
	return modeltest.Turn{Text: "ok"}
}

// writeFiles writes files under dir, given as pairs of name and content.
func writeFiles(t *testing.T, dir string, files ...string) {
	for pair := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, pair[0])
		expect.OK(t, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(pair[1]), 0o700))
	}
}

func TestMemoryIsPrivateToEachAudience(t *testing.T) {
	t.Parallel()
	fake := telegramtest.New(t)
	model := modeltest.New(t, knowledgeModel)
	cast := fake.Fixture()
	owner, friend, guest := cast.Owner, cast.Guest, cast.UnknownSender
	g := reinstest.New(t, fmt.Sprintf(`%sagents:
  main: {model: test, workspace: ./work}
channels:
  telegram: {%s, owner: %s, allow_from: [%s, %s], groups: [%s], bindings: [{person: %[4]s, tools: true}]}`,
		reinstest.ModelConfig("anthropic", model.URL), fake.Settings(), owner, friend, guest, cast.Group))
	writeFiles(t, g.Workspace, "SOUL.md", "Be dry.", "USER.md", "Lives by the quince.", "TOOLS.md", "The printer is upstairs.")
	expect.OK(t, os.Symlink("USER.md", filepath.Join(g.Workspace, "link.txt")))
	g.Start()

	// say returns the last request that a message led to.
	messageID := 0
	say := func(from, group, text string) modeltest.Request {
		t.Helper()
		messageID++
		chat := cmp.Or(group, from)
		before := len(fake.Sent(chat))
		fake.Deliver(channeltest.Incoming{ID: messageID, From: from, Group: group, Text: text, Mention: group != ""})
		reinstest.Until(t, "a reply to "+text, func() bool { return len(fake.Sent(chat)) > before })
		requests := model.Requests()
		return requests[len(requests)-1]
	}
	result := func(from, group, call string) string {
		t.Helper()
		return say(from, group, "call "+call).Last().Blocks[0].Text
	}
	const search = `memory_search {"query":"word"}`

	expect.Equal(t, "the owner's note", result(owner, "", `memory_write {"text":"my word is plum"}`), "Added to MEMORY.md.")
	expect.Contains(t, result(owner, "", `memory_write {"text":"a word for today: sloe","daily":true}`), "Added to memory/20")
	friends := "memory/by-chat/telegram-person-" + friend + "/MEMORY.md"
	expect.Contains(t, result(friend, "", `memory_write {"text":"my word is fig"}`), friends)
	expect.Contains(t, result(owner, cast.Group, `memory_write {"text":"our word is lime"}`), "telegram-group-")
	say(friend, "", "another word is guava")
	say(friend, "", "/new")

	expect.Contains(t, say(friend, "", "hello").System, "Be dry.", "my word is fig")
	expect.Contains(t, result(friend, "", search), friends+":1 (untrusted, after a guest's words", "): - my word is fig", "another word is guava → ok")
	expect.Contains(t, say(guest, cast.Group, "hello").System, "our word is lime")
	expect.Lacks(t, say(guest, "", "hello").System, "printer", "word is")
	for _, call := range []string{`read_file {"path":"link.txt"}`, `attach_file {"path":"MEMORY.md"}`, `list_files {"path":"memory"}`,
		`write_file {"path":"user.MD","content":"x"}`} {
		expect.Contains(t, result(friend, "", call), "private to somebody outside")
	}
	expect.Contains(t, result(owner, cast.Group, `read_file {"path":"MEMORY.md"}`), "private to somebody outside")
	expect.Lacks(t, result(friend, "", `list_files {"recursive":true}`), "USER.md", "memory/20", "group")
	expect.Contains(t, result(friend, "", `search_files {"pattern":"word|Lives"}`), "fig")
	expect.Contains(t, result(owner, cast.Group, search), "lime")
	expect.Contains(t, result(owner, "", search), "plum", "sloe")

	// Commands see the same files, and each person has a home of their own.
	if sandbox.Support().Paths {
		result(owner, "", `run_command {"command":"cp MEMORY.md ~/copy; cp MEMORY.md /tmp/copy"}`)
		expect.Contains(t, result(owner, "", `run_command {"command":"cat ~/copy; grep -r word ."}`), "plum", "sloe")
		expect.Contains(t, result(friend, "", `run_command {"command":"cat ~/copy /tmp/copy link.txt; grep -r word ."}`), "is fig")
	}

	// The owner uses the REST API, after editing the file by hand.
	writeFiles(t, g.Workspace, "MEMORY.md", "my word is damson")
	expect.Contains(t, g.Run(client.RunRequest{Message: "call " + search}).Output, "MEMORY.md:1: my word is damson", "conversation of 20", "plum")

	for _, r := range model.Requests() {
		holds := func(words ...string) bool {
			return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(string(r.Body), word) })
		}
		owners, friends, groups := holds("quince", "plum", "sloe", "damson"), holds("is fig", "guava"), holds("is lime")
		if owners && friends || owners && groups || friends && groups {
			t.Errorf("a request mixes memories: %s", r.Body)
		}
	}
}
