package document

import (
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"
)

// sheetInfo names a sheet of a workbook.
type sheetInfo struct {
	name   string
	hidden bool
}

// chooseSheet returns the index of the sheet with a name or a number. The default is the first that
// is not hidden.
func chooseSheet(sheets []sheetInfo, opts Options) (int, error) {
	switch {
	case len(sheets) == 0:
		return 0, damaged("spreadsheet", errors.New("it has no sheets"))
	case opts.Pages != "" && opts.Pages != "1":
		return 0, fmt.Errorf("it has no pages: pass sheet, and offset for the first row; its sheets are %s", listSheets(sheets))
	case opts.Sheet == "":
		return max(0, slices.IndexFunc(sheets, func(s sheetInfo) bool { return !s.hidden })), nil
	}
	named := func(s sheetInfo) bool {
		return strings.EqualFold(strings.TrimSpace(s.name), strings.TrimSpace(opts.Sheet))
	}
	if i := slices.IndexFunc(sheets, named); i >= 0 {
		return i, nil
	}
	if n, err := strconv.Atoi(opts.Sheet); err == nil && n >= 1 && n <= len(sheets) {
		return n - 1, nil
	}
	return 0, fmt.Errorf("it has no sheet %.80q: its sheets are %s", opts.Sheet, listSheets(sheets))
}

func listSheets(sheets []sheetInfo) string {
	var names []string
	for _, s := range sheets {
		name := strconv.Quote(s.name)
		if s.hidden {
			name += " (hidden)"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

// cellRange is a rectangle of cells, counted from 1.
type cellRange struct{ left, top, right, bottom int }

func columnName(number int) string {
	name, _ := excelize.ColumnNumberToName(min(max(number, 1), excelize.MaxColumns))
	return name
}

// sheetPage collects the rows of one sheet that fit a result, as CSV that begins with the row's number.
type sheetPage struct {
	opts   Options
	sheets []sheetInfo
	index  int

	// The parser sets these.
	lastRow       int // the last that is not empty
	merged        []cellRange
	hiddenColumns []cellRange

	rows     strings.Builder
	width    int
	from, to int // the rows shown
	full     bool
}

// wants reports whether add would use a row. The first row that has cells is on every page, because
// it usually names the columns.
func (p *sheetPage) wants(row int) bool {
	return !p.full && (row >= p.opts.Offset || p.rows.Len() == 0)
}

// add takes the rows in order, and leaves out empty ones.
func (p *sheetPage) add(row int, hidden bool, cells []string) {
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	if len(cells) == 0 || !p.wants(row) {
		return
	}
	label := strconv.Itoa(row)
	if hidden {
		label += " (hidden)"
	}
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{append([]string{label}, cells...)}) // a Builder never fails
	// An eighth of the room is left for the notes above the rows.
	p.full = p.from > 0 && (p.rows.Len()+line.Len() > p.opts.room()*7/8 || p.opts.Limit > 0 && row >= p.from+p.opts.Limit)
	if p.full {
		return
	}
	p.rows.WriteString(line.String())
	p.width = max(p.width, len(cells))
	if row >= p.opts.Offset {
		if p.from == 0 {
			p.from = row
		}
		p.to = row
	}
}

func (p *sheetPage) content() (Content, error) {
	name := p.sheets[p.index].name
	if p.from == 0 && p.rows.Len() > 0 {
		return Content{}, fmt.Errorf("sheet %q has only %d rows", name, p.lastRow)
	}
	var b strings.Builder
	if len(p.sheets) > 1 {
		fmt.Fprintf(&b, "[sheets: %s; pass sheet to read another]\n", listSheets(p.sheets))
	}
	if p.from == 0 {
		fmt.Fprintf(&b, "[sheet %q has no cells]", name)
		return Content{Text: b.String()}, nil
	}
	fmt.Fprintf(&b, "[sheet %q, rows %d to %d of %d]\n", name, p.from, p.to, p.lastRow)
	var hidden, merged []string
	for _, r := range p.hiddenColumns {
		if r.left <= p.width {
			hidden = append(hidden, columnName(r.left)+":"+columnName(r.right))
		}
	}
	for _, r := range p.merged {
		if r.top <= p.to && r.bottom >= p.from {
			merged = append(merged, fmt.Sprintf("%s%d:%s%d", columnName(r.left), r.top, columnName(r.right), r.bottom))
		}
	}
	b.WriteString(listNote("hidden columns", hidden) + listNote("merged cells", merged) + "row")
	for column := range p.width {
		b.WriteString("," + columnName(column+1))
	}
	b.WriteString("\n" + p.rows.String())
	if p.full {
		fmt.Fprintf(&b, "[%d more rows; go on with sheet %q and offset %d]", p.lastRow-p.to, name, p.to+1)
	}
	return Content{Text: b.String()}, nil
}

func listNote(label string, items []string) string {
	const most = 40
	if len(items) > most {
		items = append(items[:most], fmt.Sprintf("and %d more", len(items)-most))
	}
	return asLine(marked(label, strings.Join(items, ", ")))
}
