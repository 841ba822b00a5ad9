package branch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"

	"reins/internal/host/sandbox"
	"reins/internal/host/workspace"
)

// maxGitOutput limits the output of one git command, and therefore the size of a change.
const maxGitOutput = 16 << 20

// git runs git in one repository.
type git struct{ workspace.Shell }

// unsandboxedGit returns a git that runs outside the sandbox and ignores system and user settings.
// Use it only for a folder that no agent can have written to.
func unsandboxedGit(dir string, env map[string]string) git {
	g := git{workspace.Shell{Profile: sandbox.Profile{Off: true, Workspace: dir}}}
	g.Env = map[string]string{"GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE", "GIT_SSL_CAINFO"} {
		if value := os.Getenv(name); value != "" {
			g.Env[name] = value
		}
	}
	maps.Copy(g.Env, env)
	return g
}

func (g git) run(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	stderr := &workspace.HeadTailBuffer{Limit: 1024}
	argv := []string{"git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "commit.gpgSign=false", "-c", "gc.autoDetach=false"}
	status, err := g.Exec(ctx, workspace.Job{Argv: append(argv, args...), Stdin: stdin, Stdout: stdout, Stderr: stderr})
	if err == nil && status != 0 {
		err = fmt.Errorf("git %s: %s", args[0], cmp.Or(strings.Join(strings.Fields(stderr.String()), " "), fmt.Sprint("exit status ", status)))
	}
	return err
}

// limitedBuffer keeps up to maxGitOutput bytes, and discards the rest.
type limitedBuffer struct {
	bytes      []byte
	overflowed bool
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	b.overflowed = b.overflowed || len(b.bytes)+len(p) > maxGitOutput
	if !b.overflowed {
		b.bytes = append(b.bytes, p...)
	}
	return len(p), nil
}

func (g git) output(ctx context.Context, stdin string, args ...string) ([]byte, error) {
	var out limitedBuffer
	if err := g.run(ctx, strings.NewReader(stdin), &out, args...); err != nil {
		return nil, err
	} else if out.overflowed {
		return nil, fmt.Errorf("the change is over the limit of %d MiB: leave out generated files, and push your own commits first", maxGitOutput>>20)
	}
	return out.bytes, nil
}

func (g git) text(ctx context.Context, args ...string) (string, error) {
	out, err := g.output(ctx, "", args...)
	return string(bytes.TrimSpace(out)), err
}

func (g git) exec(ctx context.Context, args ...string) error { return g.run(ctx, nil, nil, args...) }

// isObjectID reports whether s is a full SHA-1 or SHA-256 object id.
func isObjectID(s string) bool {
	return (len(s) == 40 || len(s) == 64) && strings.Trim(s, "0123456789abcdef") == ""
}

// objectID runs a command that prints an object id. It validates the output, which an agent may
// control.
func (g git) objectID(ctx context.Context, args ...string) (string, error) {
	id, err := g.text(ctx, args...)
	if err == nil && !isObjectID(id) {
		return "", fmt.Errorf("git %s gave no object's id", args[0])
	}
	return id, err
}

// resolveCommit returns the commit that a name refers to, or "" if there is none.
func (g git) resolveCommit(ctx context.Context, name string) string {
	id, _ := g.objectID(ctx, "rev-parse", "--verify", "--quiet", name+"^{commit}")
	return id
}

// copyObjects copies the objects reachable from id, except those reachable from exclude, to another
// repository. The objects are piped as a pack, so neither git process reads the other's folder.
func (g git) copyObjects(ctx context.Context, to git, id, exclude string, indexArgs ...string) error {
	wanted := id + "\n"
	if exclude != "" {
		wanted += "^" + exclude + "\n"
	}
	r, w := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		packed <- g.run(ctx, strings.NewReader(wanted), w, "pack-objects", "--revs", "--stdout", "--delta-base-offset", "--quiet")
		_ = w.Close()
	}()
	err := to.run(ctx, r, nil, append([]string{"index-pack", "--stdin"}, indexArgs...)...)
	_ = r.Close()
	return errors.Join(err, <-packed)
}
