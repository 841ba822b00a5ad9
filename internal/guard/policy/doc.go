// Package policy decides whether an agent may do something: allow, ask or deny. It does no I/O: the
// caller resolves paths, asks people and writes the audit log.
//
// # Rules
//
// The strictest matching rule wins. If no rule matches, the default applies. A rule with a tool,
// command, path or host applies only to requests that have that field. An outside agent sends only
// an action and a tool, so rules with a command, path or host never match its requests.
//
// Allow rules match narrowly. Ask and deny rules match broadly: they also match another letter
// case, another path to the program, and a command inside a wrapper such as env or xargs. A broad
// match can only make a verdict stricter.
//
// # Shell lines
//
// A line is parsed, and every command and redirect in it is evaluated, however deeply nested. The
// line gets the strictest of their verdicts.
//
// A command pattern is a list of words separated by spaces. A final * matches any number of further
// words, including none. Any other * matches one word or part of a word, except that in an ask or
// deny rule a lone * matches any number of words. A word whose value is unknown until the line
// runs, such as $X or *.go, is allowed only by a final *. If such a word might make an ask or deny
// rule match, the verdict is at least ask.
//
// A redirect counts as a read or a write of its file. It is evaluated against the READ_FILE or
// APPLY_PATCH rules, and the shell rules that have no command pattern. If none matches, a write
// gets the default for shell lines, so allowing "echo *" does not allow "echo a > m". If the file
// is outside the workspace or unknown, as it is after cd, the verdict is at least ask, unless the
// request is Sandboxed. /dev/null and 2>&1 do not count as files.
//
// A line is unreadable if it does not parse, exceeds a limit, takes a program or script from a pipe
// or a variable, or uses syntax that differs between shells or executes a variable's value. No
// pattern allows an unreadable line, and its verdict is at least ask if the policy has any ask or
// deny rule for commands, or one for files that the sandbox does not enforce.
//
// # Connections
//
// A rule's method and path can be judged only for a request that the proxy sees. For a tunnel, or a
// path that servers read in different ways, such a rule never allows, and makes the verdict at least
// ask if it restricts. A default of allow does not apply to connections.
//
// # Limitations
//
// Policy sees the text of a line, not what a program then does: "go test" runs any code in the
// workspace, "cp" writes files that a redirect may not, and a denied program can be copied to
// another name. The sandbox is the security boundary.
package policy
