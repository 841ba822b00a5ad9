package sandbox

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Command is a program to start.
type Command struct {
	// Argv[0] is looked up on the child's PATH or, if it contains a slash, relative to the
	// workspace. The program may be installed anywhere, but a script that is passed as an argument
	// must be readable under the profile.
	Argv []string
	// Env adds to, and overrides, PATH, HOME, LANG, LC_*, TZ and TMPDIR.
	// Nothing else is inherited.
	Env map[string]string
	// Process.Done does not wait for Stdin. If a Read is still blocked then, the caller must
	// unblock it.
	Stdin io.Reader
	// Process.Done waits for writes to Stdout and Stderr, so they must not block forever.
	Stdout, Stderr io.Writer
	// PIDFile, if set, is a file that exists while the child runs, for use by Reap. It must be in a
	// folder that no child can write.
	PIDFile string
}

// defaultPath is used when Reins itself has no PATH.
const defaultPath = "/usr/local/bin:/usr/bin:/bin"

func (c Command) environment(home, temp string) map[string]string {
	env := map[string]string{"PATH": defaultPath, "HOME": home, "TMPDIR": temp}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if name == "PATH" || name == "LANG" || name == "TZ" || strings.HasPrefix(name, "LC_") {
			env[name] = value
		}
	}
	maps.Copy(env, c.Env)
	return env
}

// Find returns the file that Start would run in a workspace.
func (c Command) Find(workspace string) (string, error) {
	return c.findProgram(workspace, c.environment("", "")["PATH"])
}

// findProgram returns the file to run. It skips relative folders on the search path, because a child
// could have put anything there.
func (c Command) findProgram(workspace, searchPath string) (string, error) {
	if len(c.Argv) == 0 || c.Argv[0] == "" {
		return "", errors.New("there is no program to run: set the command")
	}
	name := c.Argv[0]
	if strings.Contains(name, "/") {
		if !filepath.IsAbs(name) {
			name = filepath.Join(workspace, name)
		}
		if _, err := exec.LookPath(name); err != nil {
			return "", fmt.Errorf("cannot run %s: %w; correct the command", name, errors.Unwrap(err))
		}
		return name, nil
	}
	for _, dir := range filepath.SplitList(searchPath) {
		if path, err := exec.LookPath(dir + "/" + name); err == nil && filepath.IsAbs(dir) {
			return path, nil
		}
	}
	return "", fmt.Errorf("cannot run %s: %w; install it, or give its full path", name, exec.ErrNotFound)
}
