package guard

import (
	"fmt"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestCallsOfOneTurnKeepTheirOrder(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		g := start(t, setup{api: api})
		g.write("a", "old")
		g.write("b", "beta")
		g.say(callsMessage(read("a"), read("b"), call("write_file", "path", "a", "content", "new"), read("a"),
			call("fly"), modeltest.Call{Name: "read_file", Input: `{"path":`}))
		expect.Contains(t, strings.Join(g.results(), "|"), `old|beta|Wrote 3 bytes to a.|new|Error: there is no tool "fly"|Error: the arguments were not`)
	})
}

func TestReadsGoSideBySide(t *testing.T) {
	g := start(t, setup{agent: "policy: {default: ask}"})
	g.write("a", "alpha")
	id := g.submit(callsMessage(read("a"), read("b")))
	var asked []client.Approval
	reinstest.Until(t, "both ask", func() bool {
		asked = expect.Must(g.Client.Approvals(t.Context(), client.ApprovalQuery{State: "pending"})).Approvals
		return len(asked) == 2
	})
	for _, a := range asked {
		g.decide(a, map[string]string{"read a": "approved", "read b": "denied"}[a.Summary])
	}
	g.waitForEnd(id, "")
	expect.Contains(t, strings.Join(g.results(), "|"), "alpha|Error: a person denied this")
}

func TestRunawayRunsStop(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		file        func(turn int) int
		code, words string
		requests    int
	}{
		"one call":             {func(int) int { return 0 }, "loop", "same result", 5},
		"two calls in turn":    {func(n int) int { return n % 2 }, "loop", "same result", 10},
		"always something new": {func(n int) int { return n }, "budget_exceeded", "budget.turns", 14},
		"a check between work": {func(n int) int { return n % 2 * n }, "budget_exceeded", "budget.turns", 14},
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t, setup{agent: "budget: {turns: 14}", script: func(r modeltest.Request) *modeltest.Turn {
				if lastUserText(r) == "hi" {
					return nil
				}
				return &modeltest.Turn{Calls: []modeltest.Call{read(fmt.Sprint(c.file(len(r.Messages) / 2)))}}
			}})
			expect.Contains(t, g.waitForEnd(g.submit("go"), c.code).Error.Message, c.words)
			expect.Equal(t, "requests", len(g.model.Requests()), c.requests)
			g.say("hi")
		})
	}
}
