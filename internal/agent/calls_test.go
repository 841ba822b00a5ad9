package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"testing/synctest"

	"reins/internal/agent/tool"
	"reins/internal/base/panics"
	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/testkit/expect"
)

func readOnlyTool(name string, do func(context.Context) (string, error)) tool.Tool {
	plan := func(json.RawMessage) (tool.Plan, error) { return tool.Plan{Do: do}, nil }
	return tool.Tool{Tool: model.Tool{Name: name}, ReadOnly: true, Plan: plan}
}

// The batch's other calls end only when they are cancelled, as a call that waits for a person does.
func TestAPanicInAnyCallOfABatchFailsTheRun(t *testing.T) {
	inPlan := readOnlyTool("plan", nil)
	inPlan.Plan = func(json.RawMessage) (tool.Plan, error) { panic("boom") }
	inDo := readOnlyTool("do", func(context.Context) (string, error) { panic("boom") })
	caught := readOnlyTool("caught", func(context.Context) (string, error) {
		return "", fmt.Errorf("its goroutine failed: %w", panics.CatchFunc(func() { panic("boom") }))
	})
	waits := readOnlyTool("wait", func(ctx context.Context) (string, error) {
		<-ctx.Done()
		return "", ctx.Err()
	})
	for _, faulty := range []tool.Tool{inPlan, inDo, caught} {
		for position := range 3 {
			synctest.Test(t, func(t *testing.T) {
				l := &loop{Agent: Agent{Tools: []tool.Tool{faulty, waits}}}
				calls := []run.Block{{ID: "a", Name: "wait"}, {ID: "b", Name: "wait"}, {ID: "c", Name: "wait"}}
				calls[position].Name = faulty.Name
				expect.Equal(t, fmt.Sprint(faulty.Name, " as call ", position), l.callParallel(t.Context(), calls), panics.ErrCaught)
			})
		}
	}
}
