package policy

import (
	"path"
	"slices"
	"strings"
)

// Grantable reports whether a shell line may get a standing approval ("always allow"), which
// requires that its text alone determines what it runs. That rules out variables, substitutions and
// globs; an interpreter whose program is not on the line; and a script named by its path, which the
// agent could rewrite.
//
// A standing approval replaces a verdict of ask. The caller must never let it override deny.
func Grantable(text string) bool {
	l := parseLine(text)
	if l.unreadable != "" || l.expands || len(l.commands) == 0 {
		return false
	}
	unknownFile := slices.ContainsFunc(l.redirects, func(r redirect) bool { return !r.file.known })
	return !unknownFile && !slices.ContainsFunc(l.commands, func(c command) bool { return !isFixed(c.words) })
}

// isFixed reports whether a command's words alone determine the code that it runs.
func isFixed(words []word) bool {
	if slices.ContainsFunc(words, func(w word) bool { return !w.known }) {
		return false
	}
	if words[0].assigns {
		return true
	}
	if dir, _ := path.Split(words[0].text); !slices.Contains([]string{"", "/bin/", "/usr/bin/", "/usr/local/bin/"}, dir) {
		return false
	}
	options, isInterpreter := inlineOptions(words[0].program())
	return !isInterpreter || len(words) > 2 && slices.Contains(options, words[1].text)
}

// inlineOptions returns the options after which an interpreter takes its
// program from the line itself.
func inlineOptions(program string) (options []string, isInterpreter bool) {
	if isShell(program) {
		return []string{"-c"}, true
	}
	switch strings.TrimRight(program, digits+".") { // python3.13
	case "python", "pypy":
		return []string{"-c", "-m"}, true
	case "node", "nodejs", "bun", "ruby", "perl", "lua", "luajit", "rscript", "julia", "osascript":
		return []string{"-e"}, true
	case "php":
		return []string{"-r"}, true
	case "", "source", "deno", "tsx", "ts-node", "irb", "ipython", "r", "tclsh", "expect", "pwsh", "powershell", "jshell":
		return nil, true // "" is the "." builtin after trimming
	}
	return nil, false
}
