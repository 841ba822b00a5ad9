package policy

import (
	"fmt"

	"reins/internal/core/run"
)

// Request is something that an agent asks to do.
type Request struct {
	Action  run.Action
	Tool    string
	Command string // a shell line for sh -c
	Path    string // already resolved: slash-separated, relative to the workspace
	Host    string // a port is ignored
	Target  string // an agent, or a chat
	Score   int    // the agent's credit score
	// Resolve turns a redirect's path into a resolved path relative to the workspace; inside is
	// false if the path leaves the workspace. If Resolve is nil, the verdict on every redirect to a
	// file is at least ask.
	Resolve func(path string) (rel string, inside bool)
}

// Verdict is a decision and its reason.
type Verdict struct {
	Effect run.Effect
	// Reason names the rule, counting from 0 as Check does, or the default. It
	// never quotes the request, so it may go into the audit log.
	Reason string
}

// Judge returns the verdict of policy p on request r. p must have passed Check.
func Judge(p run.Policy, r Request) Verdict {
	j := judge{p, r}
	if r.Action == run.ActionRunShell && r.Command != "" {
		return j.line(readLine(r.Command))
	}
	return j.decide(j.fallback(r.Action), func(rule run.Rule) fit {
		if rule.Action != r.Action || rule.Command != "" {
			return misses
		}
		return min(fitPath(rule.Path, r.Path), fitHost(rule.Host, r.Host), fitTarget(rule.Target, r.Target))
	})
}

// matchLevel is how well a rule matches a request.
type fit int

const (
	misses  fit = iota
	perhaps     // depends on something unknown; an ask or deny rule then yields ask
	broadly     // counts for an ask or deny rule, but not for an allow rule
	exactly
)

type judge struct {
	policy  run.Policy
	request Request
}

// decide starts from the strictest rule that matches exactly, or from fallback if none does. Ask
// and deny rules that match less well can then make the verdict stricter.
func (j judge) decide(fallback Verdict, fits func(run.Rule) fit) Verdict {
	var matched, floor Verdict
	for i, rule := range j.policy.Rules {
		if !j.holds(rule) {
			continue
		}
		switch f := fits(rule); {
		case f == exactly:
			matched = Stricter(matched, Verdict{rule.Effect, fmt.Sprintf("rule %d", i)})
		case rule.Effect == run.Allow:
		case f == broadly:
			floor = Stricter(floor, Verdict{rule.Effect, fmt.Sprintf("rule %d", i)})
		case f == perhaps:
			floor = Stricter(floor, Verdict{run.Ask, fmt.Sprintf("rule %d might match", i)})
		}
	}
	if matched.Effect == "" {
		matched = fallback
	}
	return Stricter(matched, floor)
}

// applies reports whether the request meets the rule's min_score and tool conditions.
func (j judge) holds(rule run.Rule) bool {
	r := j.request
	return (rule.MinScore == 0 || r.Score >= rule.MinScore) &&
		(rule.Tool == "" || r.Tool != "" && matchStars(rule.Tool, r.Tool))
}

func (j judge) fallback(action run.Action) Verdict {
	v := Verdict{j.policy.Default, "default"}
	switch {
	case v.Effect != "":
	case action == run.ActionReadFile || action == run.ActionApplyPatch:
		v.Effect = run.Allow
	default:
		v.Effect = run.Ask
	}
	return v
}

// Stricter returns the stricter of two verdicts, or a if they are equally strict.
func Stricter(a, b Verdict) Verdict {
	if strictness(b.Effect) > strictness(a.Effect) {
		return b
	}
	return a
}

func strictness(e run.Effect) int {
	switch e {
	case "":
		return 0
	case run.Allow:
		return 1
	case run.Ask:
		return 2
	}
	return 3
}

func (j judge) line(l *line) Verdict {
	var v Verdict
	for _, c := range l.commands {
		v = Stricter(v, j.command(c))
	}
	for _, r := range l.redirects {
		v = Stricter(v, j.redirect(r, l.changesDir))
	}
	if l.unreadable != "" {
		unread := j.unreadable()
		unread.Reason += ": " + l.unreadable
		v = Stricter(v, unread)
	}
	if len(l.commands) == 0 {
		v = Stricter(v, j.command(command{}))
	}
	return v
}

func (j judge) command(c command) Verdict {
	fallback := j.fallback(run.ActionRunShell)
	best := exactly
	if c.wrapped { // the wrapper's own verdict covers this command, unless an ask or deny rule matches it
		fallback = Verdict{}
		best = broadly
	}
	return j.decide(fallback, func(rule run.Rule) fit {
		if rule.Action != run.ActionRunShell {
			return misses
		}
		return min(best, fitCommand(rule.Command, c.words))
	})
}

func (j judge) redirect(r redirect, changesDir bool) Verdict {
	var file string
	inside := r.file.known && !changesDir && j.request.Resolve != nil
	if inside {
		file, inside = j.request.Resolve(r.file.text)
	}
	fallback := j.fallback(run.ActionRunShell)
	if r.action == run.ActionReadFile {
		fallback = j.fallback(r.action)
	}
	v := j.decide(fallback, func(rule run.Rule) fit {
		switch {
		case isBlanket(rule):
			return exactly
		case rule.Action != r.action:
			return misses
		case inside:
			return fitPath(rule.Path, file)
		case rule.Path == "":
			return broadly
		}
		return misses
	})
	v.Reason += ", for a redirect"
	if !inside {
		return Stricter(v, Verdict{run.Ask, "a redirect might leave the workspace"})
	}
	return v
}

// unreadable evaluates the part of a line that could not be analysed, and so might do anything.
func (j judge) unreadable() Verdict {
	return j.decide(j.fallback(run.ActionRunShell), func(rule run.Rule) fit {
		switch {
		case isBlanket(rule):
			return exactly
		case rule.Action == run.ActionRunShell, rule.Action == run.ActionReadFile, rule.Action == run.ActionApplyPatch:
			return perhaps
		}
		return misses
	})
}

// isBlanket reports whether rule covers every shell line.
func isBlanket(rule run.Rule) bool { return rule.Action == run.ActionRunShell && rule.Command == "" }
