package policy

import (
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

// isPlainText reports whether text avoids the constructs that shells tokenise differently: control
// characters, and a line continuation that joins two tokens or may be inside a comment or a
// here-document.
func isPlainText(text string) bool {
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
		return false
	}
	continued := strings.Count(text, "\\\n")
	return continued == 0 ||
		continued == strings.Count(text, " \\\n") && !strings.Contains(text, "#") && !strings.Contains(text, "<<")
}

// isPortable reports whether node, in any sh, runs only what the syntax tree shows. It lists the
// safe constructs, so syntax that a later version of the parser adds is unreadable until it is
// listed here.
func isPortable(node syntax.Node, text string) bool {
	switch n := node.(type) {
	case nil, *syntax.File, *syntax.CallExpr, *syntax.BinaryCmd, *syntax.Subshell, *syntax.Block,
		*syntax.IfClause, *syntax.WhileClause, *syntax.ForClause, *syntax.CaseClause, *syntax.CaseItem,
		*syntax.Word, *syntax.Lit, *syntax.DblQuoted, *syntax.ProcSubst, *syntax.ParenArithm, *syntax.UnaryArithm, *syntax.BinaryArithm:
		return true
	case *syntax.Stmt:
		// To dash, "a &>f b" is "a &" and then the command b.
		return !slices.ContainsFunc(n.Redirs, func(r *syntax.Redirect) bool {
			return (r.Op == syntax.RdrAll || r.Op == syntax.AppAll) && n.Cmd != nil && n.Cmd.End().After(r.Pos())
		})
	case *syntax.TimeClause: // dash runs time as a program, which has its own options
		return n.Stmt == nil || !strings.HasPrefix(source(n.Stmt, text), "-")
	case *syntax.Redirect: // {name}>f sets a variable, and to dash 10>f is a word and a redirect
		return (n.N == nil || len(n.N.Value) == 1) && (n.Hdoc == nil || isPlainHeredoc(n))
	case *syntax.Assign:
		return n.Index == nil
	case *syntax.DeclClause: // declare, local and the like can evaluate a variable's value as arithmetic
		return n.Variant.Value == "export"
	case *syntax.WordIter: // "for PATH in …" would change what the body runs
		return n.Name.Value == strings.ToLower(n.Name.Value)
	case *syntax.SglQuoted: // dash ends $'\'' at the second quote
		return !n.Dollar || !strings.Contains(n.Value, "'")
	case *syntax.CmdSubst:
		return !n.TempFile && !n.ReplyVar && (!n.Backquotes || !strings.ContainsAny(source(n, text), "\\'\"#<"))
	case *syntax.ArithmExp: // bash runs the substitutions in a variable's value
		return !n.Bracket && consistsOf(source(n, text)[1:], digits+"+-*/%() ")
	case *syntax.ParamExp:
		return isPlainParam(n)
	}
	return false
}

// isPlainParam accepts $x, ${x}, ${#x}, and defaults and trims with plain text.
func isPlainParam(p *syntax.ParamExp) bool {
	if p.Excl || p.Index != nil || p.Slice != nil || p.Repl != nil {
		return false
	}
	if p.Exp == nil {
		return true
	}
	switch p.Exp.Op {
	case syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AlternateUnset, syntax.AlternateUnsetOrNull,
		syntax.RemSmallPrefix, syntax.RemLargePrefix, syntax.RemSmallSuffix, syntax.RemLargeSuffix:
		return p.Exp.Word == nil || consistsOf(p.Exp.Word.Lit(), capitals+lowerCase+digits+"_-.,:/*?=+@ ")
	}
	return false
}

// isPlainHeredoc reports whether every shell ends the here-document where the
// parser does. They differ when the closing word falls inside a substitution.
func isPlainHeredoc(r *syntax.Redirect) bool {
	return consistsOf(parseWord(r.Word).text, capitals+lowerCase+digits+"_-") &&
		!slices.ContainsFunc(r.Hdoc.Parts, func(part syntax.WordPart) bool {
			_, isText := part.(*syntax.Lit)
			return !isText && part.Pos().Line() != part.End().Line()
		})
}

// source returns the text of node. If the parser's positions are invalid it returns a backslash,
// which the checks of substitutions and arithmetic reject.
func source(node syntax.Node, text string) string {
	from, to := int(node.Pos().Offset()), int(node.End().Offset())
	if from >= to || to > len(text) {
		return `\`
	}
	return text[from:to]
}
