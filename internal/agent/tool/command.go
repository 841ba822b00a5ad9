package tool

import (
	"context"
	"fmt"
	"strings"
	"time"

	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

var runCommand = toolSpec("run_command",
	"Run a line with sh in the workspace. It has no input, and what it leaves running is ended. It may need a person's approval.",
	required("command", "string", ""),
	optional("timeout_seconds", "integer", "120 by default"))

type commandInput struct {
	Command string     `json:"command"`
	Timeout lenientInt `json:"timeout_seconds"`
}

// Shell is a workspace.Shell, or one that is reached through the bridge.
type Shell interface {
	Check(line string) error
	Run(ctx context.Context, line string, timeout time.Duration) (workspace.Output, error)
}

// Command returns the tool that runs shell lines.
func Command(shell Shell) Tool {
	return newTool(runCommand, false, func(in commandInput) (Plan, error) {
		return Plan{
			Intent: run.Intent{Action: run.ActionRunShell, Command: in.Command, Summary: in.Command},
			Do: func(ctx context.Context) (string, error) {
				out, err := shell.Run(ctx, in.Command, run.DurationOf(float64(in.Timeout), time.Second))
				switch {
				case err != nil:
					return "", err
				case out.TimedOut:
					return "", fmt.Errorf("the command was stopped at its time limit; timeout_seconds can be up to %.0f\n%s",
						workspace.MaxTimeout.Seconds(), out.Text)
				case out.ExitCode != 0:
					return "", fmt.Errorf("exit status %d\n%s", out.ExitCode, out.Text)
				case strings.TrimSpace(out.Text) == "":
					return "(done, with no output)", nil
				}
				return out.Text, nil
			},
		}, shell.Check(in.Command)
	})
}
