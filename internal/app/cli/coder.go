package cli

import (
	"log/slog"
	"os"

	"reins/internal/agent/coder"
)

type coderCmd struct {
	Test       string `help:"The command that runs the project's tests. Default: guessed from its files." placeholder:"LINE"`
	Setup      string `help:"A command to run first on each new branch, such as npm ci." placeholder:"LINE"`
	Attempts   int    `help:"How many times the tests may fail before the job fails." default:"3"`
	ReviewPlan bool   `help:"Write a plan first, and check it against policy as FOLLOW_PLAN."`
}

func (cmd coderCmd) Run(e *env) error {
	return coder.Serve(e.ctx, coder.Options{
		Test: cmd.Test, Setup: cmd.Setup, Attempts: cmd.Attempts, ReviewPlan: cmd.ReviewPlan,
		Getenv: os.Getenv, UserAgent: "Reins/" + version(), Log: slog.New(slog.NewTextHandler(e.stderr, nil)),
	})
}
