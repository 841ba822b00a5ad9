package workspace

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"reins/internal/host/sandbox"
)

// Limits on a command.
const (
	DefaultTimeout  = 2 * time.Minute
	MaxTimeout      = 30 * time.Minute
	MaxCommandBytes = 32 << 10
	MaxOutputBytes  = 1 << 20
)

// Shell runs commands in a workspace, inside the sandbox.
type Shell struct {
	Profile sandbox.Profile
	Env     map[string]string
	// Skills are folders that a command may also read, so that it can run their scripts.
	Skills []string
}

// Output is the result of a command.
type Output struct {
	// Text is standard output and standard error together. If they exceed MaxOutputBytes, Text has
	// only their start and end.
	Text      string
	Truncated bool
	ExitCode  int
	TimedOut  bool
}

// Check refuses a command line that could not be run, so that nobody is asked to approve it.
func (s Shell) Check(line string) error {
	if strings.TrimSpace(line) == "" || len(line) > MaxCommandBytes || strings.ContainsRune(line, 0) {
		return fmt.Errorf("a command is from 1 to %d bytes of text: put a longer one in a file", MaxCommandBytes)
	}
	return s.Profile.Check()
}

// ShellArgv returns the arguments that run a command line with sh.
func ShellArgv(line string) []string { return []string{"/bin/sh", "-c", "--", line} }

// Run runs a command line with sh. A timeout of 0 means DefaultTimeout.
func (s Shell) Run(ctx context.Context, line string, timeout time.Duration) (Output, error) {
	if timeout <= 0 {
		timeout = DefaultTimeout
	}
	limited, cancel := context.WithTimeout(ctx, min(timeout, MaxTimeout))
	defer cancel()
	out := HeadTailBuffer{Limit: MaxOutputBytes}
	status, err := s.Exec(limited, ShellArgv(line), nil, &out, &out)
	if err != nil && limited.Err() == nil {
		return Output{}, err
	}
	return Output{Text: out.String(), Truncated: out.Truncated(), ExitCode: status, TimedOut: err != nil && ctx.Err() == nil}, context.Cause(ctx)
}

// Exec runs a program, and returns its exit status once it and all its descendants have exited. If
// ctx ends first, Exec stops them and returns the context's cause.
func (s Shell) Exec(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) (status int, err error) {
	env := map[string]string{"TERM": "dumb", "NO_COLOR": "1"}
	maps.Copy(env, s.Env)
	p, err := sandbox.Start(sandbox.Command{Argv: argv, Env: env, Stdin: stdin, Stdout: stdout, Stderr: stderr}, s.withSkills())
	if err != nil {
		return 0, err
	}
	select {
	case <-p.Done():
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	p.Stop(time.Second)
	return p.ExitCode(), err
}

// withSkills returns the profile with read access to each skills folder that exists and exposes no
// hidden path.
func (s Shell) withSkills() sandbox.Profile {
	for _, dir := range s.Skills {
		wider := s.Profile
		wider.Read = append(slices.Clip(wider.Read), dir)
		if _, err := os.Stat(dir); err == nil && wider.Check() == nil {
			s.Profile = wider
		}
	}
	return s.Profile
}
