package policy

import (
	"slices"
	"strings"
)

// unwrap adds the commands that a wrapper, such as env, xargs or sh -c, would run. It does not know
// each wrapper's options, so it adds every possible interpretation. A wrong one can only make the
// verdict stricter.
func (l *shellLine) unwrap(program string, args []word, depth int) {
	switch program {
	case "cd", "pushd", "popd":
		l.changesDir = true
	case "command":
		if len(args) == 0 || args[0].folded != "-v" { // command -v only looks up a name
			l.addOperands(args, 0, depth)
		}
	case "env", "sudo", "doas":
		l.unwrapEnv(program, args, depth)
	case "builtin", "exec", "nohup", "nice", "ionice", "time", "stdbuf", "setsid", "busybox", "toybox",
		"strace", "ltrace", "caffeinate", "setpriv", "prlimit":
		l.addOperands(args, 0, depth)
	case "timeout", "taskset", "chrt":
		l.addOperands(args, 1, depth)
	case "chroot", "unshare", "nsenter", "fakeroot": // with no command, they start a shell
		l.markUnreadable(hiddenInput)
		l.addOperands(args, 1, depth)
	case "flock":
		l.addOperands(args, 1, depth)
		if slices.ContainsFunc(args, func(w word) bool { return w.text == "-c" || w.text == "--command" }) {
			l.addScripts(args, depth)
		}
	case "xargs":
		l.unwrapXargs(args, depth)
	case "find":
		l.unwrapFind(args, depth)
	case "eval":
		if len(args) > 0 && args[0].text == "--" {
			args = args[1:]
		}
		l.addScripts([]word{join(args)}, depth)
	case "trap":
		l.addScripts(args, depth)
	case "alias", "hash", "enable", "fc", "su", "runuser", "sg", "script", "watch", "parallel", "fish", "csh", "tcsh":
		l.markUnreadable(hiddenInput)
	case ".", "source":
		l.changesDir = true
		l.unwrapShell(args, depth)
	default:
		if isShell(program) {
			l.unwrapShell(args, depth)
		}
	}
}

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "rbash", "dash", "ash", "ksh", "mksh", "zsh"}, program)
}

// commandStarts lists where a wrapper's command may begin: after its options
// and its own operands. A word after an option may be that option's value.
func commandStarts(args []word, operands int) (starts []int) {
	for i, w := range args {
		isPlain := !w.isOption() && !strings.Contains(w.text, "=")
		if isPlain || !w.known {
			starts = append(starts, i)
		}
		if isPlain && w.known && (i == 0 || !args[i-1].isOption()) {
			operands--
			if operands < 0 {
				break
			}
		}
	}
	return starts
}

func (l *shellLine) addOperands(args []word, operands, depth int) {
	for _, i := range commandStarts(args, operands) {
		l.addCommand(args[i:], depth)
	}
}

func (l *shellLine) addScripts(scripts []word, depth int) {
	for _, w := range scripts {
		if !w.known {
			l.markUnreadable(hiddenInput)
		}
		l.addScript(w.text, depth)
	}
}

func join(words []word) word {
	texts := make([]string, len(words))
	known := true
	for i, w := range words {
		texts[i] = w.text
		known = known && w.known
	}
	return word{text: strings.Join(texts, " "), known: known}
}

// wrapperArgs returns the leading arguments that may belong to the wrapper and not to the command
// that it runs.
func wrapperArgs(args []word) []word {
	if starts := commandStarts(args, 0); len(starts) > 0 {
		if last := starts[len(starts)-1]; args[last].known && (last == 0 || !args[last-1].isOption()) {
			return args[:last]
		}
	}
	return args
}

// hasFlag reports whether a group of short options has one of the letters.
func hasFlag(args []word, letters string) bool {
	return slices.ContainsFunc(args, func(w word) bool {
		return w.isOption() && !strings.HasPrefix(w.text, "--") && strings.ContainsAny(w.text, letters)
	})
}

func hasPrefix(args []word, prefixes ...string) bool {
	return slices.ContainsFunc(args, func(w word) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(w.text, p) })
	})
}

func (l *shellLine) unwrapEnv(program string, args []word, depth int) {
	own := wrapperArgs(args)
	if hasFlag(own, "CD") || hasPrefix(own, "--c") {
		l.changesDir = true
	}
	splitsText := hasFlag(own, "S") || hasPrefix(own, "--s")
	startsShell := program != "env" && (hasFlag(own, "si") || hasPrefix(own, "--l"))
	if splitsText || startsShell {
		l.markUnreadable(hiddenInput)
	}
	l.addOperands(args, 0, depth)
}

// unwrapShell parses the script after -c, and treats a script file as a program.
func (l *shellLine) unwrapShell(args []word, depth int) {
	switch own := shellOptions(args); {
	case len(args) > 0 && isScriptFile(args[0]):
		l.addCommand(args, depth)
	case hasFlag(own, "c") && !hasFlag(own, "s"):
		l.addScripts(args, depth)
	case len(args) == 1 && args[0].text == "--version":
	default:
		l.markUnreadable(hiddenInput) // the script may come from a pipe
		l.addOperands(args, 0, depth)
	}
}

// shellOptions returns the leading arguments that a shell certainly treats as options.
func shellOptions(args []word) []word {
	for i, w := range args {
		isValue := i > 0 && hasFlag(args[i-1:i], "oO")
		if w.text == "-" || w.text == "--" || !w.isOption() && !isValue {
			return args[:i]
		}
	}
	return args
}

func isScriptFile(w word) bool {
	return w.known && strings.IndexAny(w.text, "-+") != 0 &&
		!strings.Contains(w.folded, "dev/") && !strings.Contains(w.folded, "proc/")
}

// unwrapXargs adds a command with unknown words where xargs puts its input: at
// the end, or with -I in place of any argument.
func (l *shellLine) unwrapXargs(args []word, depth int) {
	own := wrapperArgs(args)
	replaces := hasFlag(own, "IiJ") || hasPrefix(own, "--r")
	for _, i := range commandStarts(args, 0) {
		words := append(slices.Clone(args[i:]), word{})
		for k := 1; replaces && k < len(words); k++ {
			words[k].known = false
		}
		l.addCommand(words, depth)
		if l.wordsRead > maxWords {
			return
		}
	}
}

// unwrapFind adds the commands of -exec, -execdir, -ok and -okdir, with unknown words where find
// puts a file's name.
func (l *shellLine) unwrapFind(args []word, depth int) {
	var words []word
	open := false
	for _, w := range args {
		switch {
		case !open:
			open = slices.Contains([]string{"-exec", "-execdir", "-ok", "-okdir"}, w.text)
			l.changesDir = l.changesDir || open && strings.HasSuffix(w.text, "dir")
			if !w.known { // an unknown word may expand to -exec and any command
				l.addCommand([]word{{}}, depth)
			}
		case w.text == ";" || w.text == "+" && len(words) > 0 && words[len(words)-1].text == "{}":
			l.addCommand(words, depth)
			words = nil
			open = false
		default:
			w.known = w.known && !strings.Contains(w.text, "{}")
			words = append(words, w)
		}
	}
	l.addCommand(words, depth)
}
