package guard

import (
	"fmt"
	"testing"

	"reins/internal/core/run"
	"reins/internal/testkit/expect"
)

func TestOnlyTheBuiltInAgentsMemoryIsHiddenFromGuests(t *testing.T) {
	guest := run.Run{SessionKey: "agent:main:telegram:bot:direct:2", Input: run.Input{From: run.Sender{ID: "2"}}}
	for memory, want := range map[bool]run.Effect{true: run.Deny, false: run.Allow} {
		g := &runGuard{Guard: &Guard{}, run: guest, agent: run.Agent{Capabilities: run.Capabilities{Memory: memory}}}
		g.report.Store(new(run.GuardReport))
		verdict := g.applyPolicies(fileRequest(run.ActionReadFile, "", "MEMORY.md"), run.Allow)
		expect.Equal(t, fmt.Sprint("reading it where Memory is ", memory), verdict.Effect, want)
	}
}
