package markup

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	east "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// losslessTables parses a paragraph as a table, unless a row has more cells than the delimiter row,
// since Markdown would drop the extra cells.
type losslessTables struct{}

// maxCells limits a table's size after its short rows are padded.
const maxCells = 2000

func (losslessTables) Transform(p *ast.Paragraph, r text.Reader, c parser.Context) {
	columns := -1
	for _, segment := range p.Lines().Sliced(0, p.Lines().Len()) {
		line := bytes.TrimSpace(bytes.ReplaceAll(segment.Value(r.Source()), []byte(`\|`), []byte("x")))
		bars := bytes.Count(bytes.TrimSuffix(bytes.TrimPrefix(line, []byte("|")), []byte("|")), []byte("|"))
		if columns >= 0 && bars > columns || (bars+1)*p.Lines().Len() > maxCells {
			return
		} else if len(bytes.Trim(line, "|:- \t")) == 0 {
			columns = bars
		}
	}
	extension.NewTableParagraphTransformer().Transform(p, r, c)
}

// table renders a table as aligned columns in a code block, since chat services have no tables.
func (f *flattener) table(table *east.Table) {
	const maxWidth = 40
	var rows [][]string
	widths := make([]int, len(table.Alignments))
	for row := table.FirstChild(); row != nil; row = row.NextSibling() {
		var cells []string
		for cell := row.FirstChild(); cell != nil && len(cells) < len(widths); cell = cell.NextSibling() {
			inner := flattener{source: f.source}
			inner.inlines(cell, span{})
			text := joinText(inner.spans)
			widths[len(cells)] = min(maxWidth, max(widths[len(cells)], utf8.RuneCountInString(text)))
			cells = append(cells, text)
		}
		rows = append(rows, cells)
	}
	var lines []string
	for _, cells := range rows {
		for i, cell := range cells {
			cells[i] += strings.Repeat(" ", max(0, widths[i]-utf8.RuneCountInString(cell)))
		}
		lines = append(lines, strings.TrimRight(strings.Join(cells, " | "), " "))
	}
	f.code("", strings.Join(lines, "\n"))
}
