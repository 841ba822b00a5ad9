package markup

import (
	"regexp"
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// The parser takes quadratic time on some texts. These limits keep it linear, and lose no text.
const (
	// A document beyond one of these limits is shown verbatim. The parser visits every open list
	// and quote on every line, so maxNestedLines bounds the lines times the deepest nesting.
	maxLinks       = 1000
	maxNesting     = 63
	maxNestedLines = 100_000

	// The parser may search a whole paragraph for the partner of each emphasis mark or bracket, and
	// does so for each run of backticks that is never closed. Marks beyond these limits stay text.
	maxMarks        = 2000
	maxUnclosedCode = 10
)

var nestingMarker = regexp.MustCompile(`^([ \t]*)(?:>|(?:[-+*]|\d{1,9}[.)])(?:[ \t\n]|$))`)

// isTooCostly reports whether a document is beyond the limits on links or nesting.
func isTooCostly(markdown string) bool {
	lines, deepest := 0, 0
	for line := range strings.Lines(markdown) {
		markers, indent := measureNesting(line)
		if markers > maxNesting {
			return true
		}
		lines++
		deepest = max(deepest, markers+indent/2) // two columns of indentation can continue a list
	}
	return lines*deepest > maxNestedLines || strings.Count(markdown, "](") > maxLinks
}

// measureNesting counts the quote and list markers that start a line, and the columns of white
// space before them. It stops once it is past maxNesting.
func measureNesting(line string) (markers, indent int) {
	const tabWidth = 4
	for markers <= maxNesting {
		match := nestingMarker.FindStringSubmatch(line)
		if match == nil {
			break
		}
		markers++
		indent += strings.Count(match[1], " ") + tabWidth*strings.Count(match[1], "\t")
		line = line[len(match[0]):]
	}
	return markers, indent
}

// markCounts is what the inline parsers have met so far in one paragraph, heading or table cell.
type markCounts struct {
	block        ast.Node
	marks        int
	unclosedCode int
}

var markCountsKey = parser.NewContextKey()

// countsOf returns the counts of a block. The parser finishes each block before it begins the next.
func countsOf(block ast.Node, c parser.Context) *markCounts {
	counts, _ := c.Get(markCountsKey).(*markCounts)
	if counts == nil || counts.block != block {
		counts = &markCounts{block: block}
		c.Set(markCountsKey, counts)
	}
	return counts
}

// limitedMarks applies maxMarks to a parser of emphasis or links.
type limitedMarks struct{ parser.InlineParser }

func (p limitedMarks) Parse(block ast.Node, r text.Reader, c parser.Context) ast.Node {
	counts := countsOf(block, c)
	if counts.marks == maxMarks {
		return nil
	}
	counts.marks++
	return p.InlineParser.Parse(block, r, c)
}

// CloseBlock lets the link parser turn its unmatched brackets back into text.
func (p limitedMarks) CloseBlock(block ast.Node, r text.Reader, c parser.Context) {
	if closer, ok := p.InlineParser.(parser.CloseBlocker); ok {
		closer.CloseBlock(block, r, c)
	}
}

// limitedCode applies maxUnclosedCode to the parser of code spans.
type limitedCode struct{ parser.InlineParser }

func (p limitedCode) Parse(block ast.Node, r text.Reader, c parser.Context) ast.Node {
	counts := countsOf(block, c)
	if counts.unclosedCode == maxUnclosedCode {
		return nil
	}
	n := p.InlineParser.Parse(block, r, c)
	if _, closed := n.(*ast.CodeSpan); !closed {
		counts.unclosedCode++
	}
	return n
}
