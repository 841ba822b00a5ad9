package policy

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"reins/internal/core/run"
)

// Limits on a shell line. A line that exceeds one is unreadable.
const (
	maxLineBytes = 32 << 10
	maxWords     = 4096 // words that a wrapper passes on count again
	maxParens    = 2048 // each can cost the parser kilobytes of stack
	maxWrapping  = 8
)

// The reasons why a line can be unreadable, as they appear in a verdict.
const (
	tooBig           = "the line is over the limit of 32 KiB, 4096 words, 2048 parentheses or 8 nested wrappers"
	badSyntax        = "the line does not parse"
	unportableSyntax = "the line has syntax whose effect depends on the shell or on a variable"
	hiddenInput      = "the line runs commands that are not in its text"
)

// shellLine lists the commands and redirects that parsing found in a line.
type shellLine struct {
	commands   []command
	redirects  []redirect
	changesDir bool
	expands    bool   // some text comes from a variable or a substitution
	unreadable string // why the line may do more than is listed here; empty if the lists are complete

	// Nested wrappers could multiply the parsing work, so the totals are limited.
	wordsRead, bytesRead int
}

type command struct {
	words   []word
	wrapped bool // the command is run by a wrapper, or follows an assignment
}

type redirect struct {
	action run.Action
	file   word
}

func parseLine(text string) *shellLine {
	l := new(shellLine)
	l.addScript(text, 0)
	return l
}

func (l *shellLine) markUnreadable(why string) {
	if l.unreadable == "" {
		l.unreadable = why
	}
}

// countWords adds n words to the total, and reports whether the total is within maxWords.
func (l *shellLine) countWords(n int) bool {
	l.wordsRead += n
	if l.wordsRead > maxWords {
		l.markUnreadable(tooBig)
	}
	return l.wordsRead <= maxWords
}

// addScript parses shell text that is nested in depth wrappers. It parses as bash does, and marks
// the line unreadable if another sh might parse the text differently.
func (l *shellLine) addScript(text string, depth int) {
	l.bytesRead += len(text)
	if len(text) > maxLineBytes || l.bytesRead > maxLineBytes*maxWrapping || strings.Count(text, "(") > maxParens {
		l.markUnreadable(tooBig)
		return
	}
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(text), "")
	if err != nil {
		l.markUnreadable(badSyntax)
		return
	}
	if !isPlainText(text) {
		l.markUnreadable(unportableSyntax)
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if !isPortable(node, text) {
			l.markUnreadable(unportableSyntax)
		}
		switch node := node.(type) {
		case *syntax.CallExpr:
			l.addCall(node, depth)
		case *syntax.DeclClause:
			words := append([]word{newWord(node.Variant.Value, true)}, parseAssigns(node.Args)...)
			l.addCommand(words, depth)
		case *syntax.Redirect:
			l.addRedirect(node)
		case *syntax.ParamExp, *syntax.CmdSubst:
			l.expands = true
		}
		return true
	})
}

func (l *shellLine) addCall(call *syntax.CallExpr, depth int) {
	var words []word
	for _, arg := range call.Args {
		words = append(words, parseWord(arg))
	}
	if len(words) > 0 && strings.Contains(words[0].text, "=") {
		words[0].known = false // so that a program's name cannot match an assignment in a pattern
	}
	if len(words) > 0 && !words[0].known { // an unknown program may be eval or cd
		l.markUnreadable(hiddenInput)
	}
	if len(call.Assigns) > 0 {
		// An assignment can change what a command does, so a pattern must name it.
		l.record(slices.Concat(parseAssigns(call.Assigns), words), depth)
		depth++
	}
	l.addCommand(words, depth)
}

func parseAssigns(assigns []*syntax.Assign) (words []word) {
	for _, a := range assigns {
		name := ""
		value := word{known: true}
		if a.Name != nil {
			name = a.Name.Value
		}
		if !a.Naked {
			name += "="
		}
		if a.Value != nil {
			value = parseWord(a.Value)
		}
		w := newWord(name+value.text, value.known && !a.Append)
		w.assigns = !a.Naked
		words = append(words, w)
	}
	return words
}

// addCommand adds a command and, if it is a wrapper, the commands that it would start.
func (l *shellLine) addCommand(words []word, depth int) {
	if len(words) > 0 && l.record(words, depth) {
		l.unwrap(words[0].program(), words[1:], depth+1)
	}
}

func (l *shellLine) record(words []word, depth int) bool {
	if depth > maxWrapping || !l.countWords(len(words)) {
		l.markUnreadable(tooBig)
		return false
	}
	l.commands = append(l.commands, command{words, depth > 0})
	return true
}

func (l *shellLine) addRedirect(r *syntax.Redirect) {
	file := parseWord(r.Word)
	actions := []run.Action{run.ActionApplyPatch}
	switch r.Op {
	case syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc:
		return
	case syntax.DplIn, syntax.DplOut:
		if file.known && (file.text == "-" || consistsOf(file.text, digits)) {
			return
		}
	case syntax.RdrIn:
		actions = []run.Action{run.ActionReadFile}
	case syntax.RdrInOut:
		actions = append(actions, run.ActionReadFile)
	}
	if file.known && file.text == "/dev/null" || !l.countWords(1) {
		return
	}
	for _, action := range actions {
		l.redirects = append(l.redirects, redirect{action, file})
	}
}
