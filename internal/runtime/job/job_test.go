package job

import (
	"testing"

	"reins/internal/core/run"
	"reins/internal/wire/jobframe"
)

func TestARefusalIsNotBuried(t *testing.T) {
	refusal := run.Errorf(run.CodeBudgetExceeded, "the budget is spent")
	for code, want := range map[string]string{
		"":          "budget_exceeded: the budget is spent",
		"llm_error": "llm_error: the agent reported that the job failed (llm_error): the budget is spent",
	} {
		e := run.PublicError(withRefusal(run.PublicError(resultError(&jobframe.Result{Outcome: "failed"}, code)), refusal))
		if got := string(e.Code) + ": " + e.Message; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
