package assistant

import (
	"strings"
	"testing"

	"reins/client"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestInstructionsAndSkills(t *testing.T) {
	t.Parallel()
	model := modeltest.New(t, knowledgeModel)
	g := reinstest.New(t, reinstest.ModelConfig("openai", model.URL)+`agents:
  main:
    model: test
    workspace: ./work
    skills: [./library]
    policy:
      rules:
        - {action: RUN_SHELL_FREEFORM, effect: allow}
        - {action: READ_FILE, path: "skills/tea/private/**", effect: deny}`)
	writeFiles(t, g.Dir, "work/AGENTS.md", "\ufeffAnswer\r\nin verse.", "work/TOOLS.md", "The key is "+reinstest.ProviderKey,
		"work/skills/bad/SKILL.md", "---\nname: bad\n---\n",
		"library/tea/SKILL.md", "---\r\nname: tea\r\ndescription: Use when: thirsty\r\n---\r\nRun {baseDir}/brew.sh",
		"library/tea/brew.sh", "echo brewed $((1+1))", "library/tea/private/blend.md", "assam")
	g.Start()
	call := func(call string) string { return g.Run(client.RunRequest{Message: "call " + call}).Output }

	_, warnings, _ := g.CLI("run", "hello")
	expect.Contains(t, warnings, "skills/bad/SKILL.md is left out: it has no description")
	system := model.Requests()[0].System
	expect.Contains(t, system, "Answer\nin verse.", "- tea: Use when: thirsty", "The key is ")
	expect.Lacks(t, system, "brew.sh", reinstest.ProviderKey)

	script := g.Dir + "/library/tea/brew.sh"
	expect.Contains(t, call(`read_skill {"name":"tea"}`), "Run "+script, "private/blend.md")
	expect.Contains(t, call(`read_skill {"name":"tea","file":"private/blend.md"}`), "policy denies")

	writeFiles(t, g.Workspace, "AGENTS.md", "Answer in prose.", "skills/bad/SKILL.md", "---\ndescription: Fixed.\n---\n")
	ran := call(`run_command {"command":"sh ` + script + `"}`)
	requests := model.Requests()
	expect.Contains(t, requests[len(requests)-1].System, "Answer in prose.", "- bad: Fixed.")
	if !strings.Contains(ran, "this machine has no sandbox") {
		expect.Contains(t, ran, "brewed 2")
	}
}
