// Package policy decides whether an agent may do something: allow, ask or deny.
// It is pure: the caller resolves paths, asks people and keeps the audit log.
//
// # Rules
//
// The strictest rule that matches wins; with none, the default does. A rule
// with a tool, command, path or host binds only requests that carry that field.
// An outside agent sends only an action and a tool, so such a rule neither
// allows nor denies what it asks: only a rule on the whole action does.
//
// Rules that allow are read narrowly, and rules that ask or deny broadly: these
// also catch another letter case, another path to the program, and a command
// inside a wrapper. A broad match can make a verdict stricter, never milder.
//
// # Shell lines
//
// A line is parsed, and each command and redirect in it is judged, wherever it
// stands. The line gets the strictest of their verdicts.
//
// A command pattern is words with spaces between. A last * stands for any
// further words, or none. Another * stands for one word, or for part of one;
// in a rule that asks or denies, a lone * stands for any number of words.
// A word that is unknown until the line runs, such as $X or *.go, is allowed
// only by a last *; if it might complete a rule that asks or denies, the line
// at least asks.
//
// A redirect is a read or a write of its file. It is judged by the rules for
// READ_FILE or APPLY_PATCH together with the shell rules that have no command
// pattern. With no such rule a write takes the shell's default, so allowing
// "echo *" does not allow "echo a > m". A file that is outside the workspace
// or unknown, as after cd, at least asks. /dev/null and 2>&1 are no files.
//
// What cannot be read is never allowed by a pattern, and at least asks if any
// rule for commands or files asks or denies. That is a line that does not parse
// or is over a limit, a program or script that comes from a pipe or a variable,
// and syntax that shells read differently or that runs what a variable holds.
//
// # What this is not
//
// Policy sees the text of a line, not what a program then does: "go test" runs
// any code in the workspace, "cp" writes where no redirect may, and a denied
// program can be copied to another name. The sandbox is the boundary.
package policy
