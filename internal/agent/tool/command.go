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
	"Run a line with sh in the workspace. It has no input, and what it leaves running is ended.",
	required("command", "string", ""),
	optional("timeout_seconds", "integer", "120 by default"),
	optional("unlock", "string", "protected paths that it needs, with commas; a person is asked"))

type commandInput struct {
	Command string     `json:"command"`
	Timeout lenientInt `json:"timeout_seconds"`
	Unlock  string     `json:"unlock"`
}

// Shell is a workspace.Shell, or one that is reached through the bridge.
type Shell interface {
	Check(line string) error
	Run(ctx context.Context, i run.Intent, timeout time.Duration) (workspace.Output, error)
}

// Command returns the tool that runs shell lines.
func Command(shell Shell) Tool {
	return newTool(runCommand, false, func(in commandInput) (Plan, error) {
		intent := run.CommandIntent(in.Command, in.Unlock)
		intent.Tool = runCommand().Name
		return Plan{
			Intent: intent,
			Do: func(ctx context.Context) (string, error) {
				out, err := shell.Run(ctx, intent, run.DurationOf(float64(in.Timeout), time.Second))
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
