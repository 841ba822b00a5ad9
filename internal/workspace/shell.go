package workspace

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"reins/internal/sandbox"
)

// Limits on a command.
const (
	DefaultTimeout  = 2 * time.Minute
	MaxTimeout      = 30 * time.Minute
	MaxCommandBytes = 32 << 10
	maxOutputBytes  = 1 << 20
)

// Shell runs command lines in a workspace, inside the sandbox.
type Shell struct {
	Profile sandbox.Profile
	Env     map[string]string
}

// Output is what came of a command.
type Output struct {
	// Text is standard output and standard error together. If they were over the
	// limit, it is their start and their end.
	Text     string
	ExitCode int
	TimedOut bool
}

// Check refuses a line that could not be run, before anybody is asked about it.
func (s Shell) Check(line string) error {
	if strings.TrimSpace(line) == "" || len(line) > MaxCommandBytes || strings.ContainsRune(line, 0) {
		return fmt.Errorf("a command is from 1 to %d bytes of text: put a longer one in a file", MaxCommandBytes)
	}
	return s.Profile.Check()
}

// Run runs a line with sh, and returns when it and all that it started have
// ended. A timeout of 0 is DefaultTimeout.
func (s Shell) Run(ctx context.Context, line string, timeout time.Duration) (Output, error) {
	if timeout <= 0 {
		timeout = DefaultTimeout
	}
	out := Ends{Limit: maxOutputBytes}
	env := map[string]string{"TERM": "dumb", "NO_COLOR": "1"}
	maps.Copy(env, s.Env)
	p, err := sandbox.Start(sandbox.Command{Argv: []string{"/bin/sh", "-c", "--", line}, Env: env, Stdout: &out, Stderr: &out}, s.Profile)
	if err != nil {
		return Output{}, err
	}
	timedOut := false
	select {
	case <-p.Done():
	case <-ctx.Done():
	case <-time.After(min(timeout, MaxTimeout)):
		timedOut = true
	}
	p.Stop(time.Second)
	return Output{Text: out.String(), ExitCode: p.ExitCode(), TimedOut: timedOut}, context.Cause(ctx)
}
