package guard

import (
	"testing"

	"reins/internal/core/run"
	"reins/internal/testkit/expect"
)

func TestOnlyTheBuiltInAgentsMemoryIsHiddenFromGuests(t *testing.T) {
	guest := run.Run{SessionKey: "agent:main:telegram:bot:direct:2", Input: run.Input{From: run.Sender{ID: "2"}}}
	for runtime, want := range map[run.RuntimeName]run.Effect{"": run.Deny, run.RuntimeBuiltin: run.Deny, run.RuntimeACP: run.Allow} {
		p := &runGuard{Guard: &Guard{}, run: guest, agent: run.Agent{Runtime: runtime}}
		expect.Equal(t, "reading it on runtime "+string(runtime), p.verdict(run.Intent{Action: run.ActionReadFile, Path: "MEMORY.md"}).Effect, want)
	}
}
