package sandbox

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Command is a program to start.
type Command struct {
	// Argv[0] is looked up on the child's PATH or, if it has a slash, from the
	// workspace. The program can be run wherever it is installed; a script that
	// is only an argument must be readable under the profile.
	Argv []string
	// Env adds to, and overrides, PATH, HOME, LANG, LC_*, TZ and TMPDIR.
	// Nothing else is inherited.
	Env map[string]string
	// Stdin is not waited for: a Read that blocks past Done is the caller's to end.
	Stdin io.Reader
	// Stdout and Stderr are waited for, so they must not block for good.
	Stdout, Stderr io.Writer
	// PIDFile, if set, exists while the child does, for Reap. No child may be
	// able to write it.
	PIDFile string
}

// defaultPath serves when Reins itself was given no PATH.
const defaultPath = "/usr/local/bin:/usr/bin:/bin"

func (c Command) environment(home string) map[string]string {
	env := map[string]string{"PATH": defaultPath, "HOME": home, "TMPDIR": filepath.Join(home, tempDirName)}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if name == "PATH" || name == "LANG" || name == "TZ" || strings.HasPrefix(name, "LC_") {
			env[name] = value
		}
	}
	maps.Copy(env, c.Env)
	return env
}

// findProgram finds the file to run. Relative folders on the search path are
// passed over, since a child could have put anything there.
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

// plan is all that the keeper and the launcher are told.
type plan struct {
	Program   string // empty to try the confinement and run nothing
	Argv, Env []string
	Dir, Home string

	Off             bool
	Isolated        bool // in namespaces
	Grants          []grant
	Network         bool
	Connect, Listen []int
}

func newPlan(c Command, p Profile, home string, isolated bool) (plan, error) {
	pl := plan{Argv: c.Argv, Dir: resolve(p.Workspace).Path, Home: home, Off: p.Off, Isolated: isolated, Network: p.Network}
	env := c.environment(home)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		pl.Env = append(pl.Env, name+"="+env[name])
	}
	var err error
	pl.Program, err = c.findProgram(pl.Dir, env["PATH"])
	if err != nil {
		return plan{}, err
	}
	for _, r := range p.writable() {
		if exists(r.Path) {
			continue
		}
		if err := os.MkdirAll(r.Path, 0o700); err != nil {
			return plan{}, fmt.Errorf("make the agent's folder: %w; make it by hand, or choose another", err)
		}
	}
	if !p.Off {
		pl.Grants = p.grants(home, pl.Program, env["PATH"])
	}
	if !p.Off && !p.Network {
		pl.Connect = slices.Compact(slices.Sorted(slices.Values(p.Connect)))
		pl.Listen = slices.Compact(slices.Sorted(slices.Values(p.Listen)))
	}
	return pl, nil
}
