package tool

import (
	"context"
	"net/url"
	"strconv"
	"strings"

	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/strikethrough"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"

	"reins/internal/core/run"
)

const (
	// maxIndent bounds nested lists and quotes, each level of which copies and indents every line.
	maxIndent = 6
	// The converter fills each table up to a rectangle. A wider table, or one that would take the
	// page over maxTableCells, is written as paragraphs.
	maxTableColumns = 500
	maxTableCells   = 250_000
)

var parenthesesEscaper = strings.NewReplacer("(", "%28", ")", "%29")

// markdownWriter adapts the converter to a model as its reader, and bounds its work on one page.
type markdownWriter struct {
	baseURL    *url.URL
	linkBytes  int // of the URLs resolved so far
	tableCells int // in the tables measured so far
}

// toMarkdown converts content, which it modifies. fitted is false if the text was cut at maxFetchBytes.
func toMarkdown(ctx context.Context, content *html.Node, baseURL *url.URL) (text string, fitted bool, err error) {
	m := &markdownWriter{baseURL: baseURL}
	m.simplify(ctx, content, 0)
	conv := converter.NewConverter(converter.WithEscapeMode(converter.EscapeModeDisabled), converter.WithPlugins(
		base.NewBasePlugin(),
		commonmark.NewCommonmarkPlugin(commonmark.WithListEndComment(false)),
		strikethrough.NewStrikethroughPlugin(),
		table.NewTablePlugin(
			table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal),
			table.WithNewlineBehavior(table.NewlineBehaviorPreserve),
			table.WithHeaderPromotion(true)),
	))
	conv.Register.Renderer(m.render, converter.PriorityEarly)
	// The converter's passes over the page ignore ctx, so check it before each group of them.
	for _, priority := range []int{converter.PriorityEarly, converter.PriorityStandard, converter.PriorityLate} {
		conv.Register.PreRenderer(func(_ converter.Context, n *html.Node) { clearIfCancelled(ctx, n) }, priority-1)
	}
	// The cells of a table that is written as paragraphs must not run together.
	conv.Register.TagType("td", converter.TagTypeBlock, converter.PriorityEarly)
	conv.Register.TagType("th", converter.TagTypeBlock, converter.PriorityEarly)
	// The base plugin turns < and > into entities. These two steps undo that, and keep a literal "&lt;".
	conv.Register.TextTransformer(func(_ converter.Context, s string) string { return html.EscapeString(s) }, converter.PriorityEarly)
	conv.Register.TextTransformer(func(_ converter.Context, s string) string { return html.UnescapeString(s) }, converter.PriorityLate)

	out, err := conv.ConvertNode(content, converter.WithContext(ctx))
	if ctx.Err() != nil {
		return "", false, context.Cause(ctx)
	}
	return run.Head(string(out), maxFetchBytes), len(out) <= maxFetchBytes && m.linkBytes <= maxFetchBytes, err
}

// simplify rewrites the elements under parent that a model has no use for, or that would cost the converter too much.
func (m *markdownWriter) simplify(ctx context.Context, parent *html.Node, indent int) {
	for _, n := range dom.AllChildNodes(parent) {
		if ctx.Err() != nil {
			return
		}
		childIndent := indent
		switch href := attr(n, "href"); {
		case isTag(n, "img") && strings.TrimSpace(attr(n, "alt")) != "":
			n.Type = html.TextNode
			n.Data = "(image: " + strings.TrimSpace(attr(n, "alt")) + ")"
		case isTag(n, "button") && isTag(parent, "pre code"), // a button that copies the code
			isTag(n, "a") && strings.HasPrefix(href, "#") && inList(strings.TrimSpace(dom.CollectText(n)), "¶ § #"):
			parent.RemoveChild(n)
		case isTag(n, "b strong i em"), isTag(n, "a") && (href == "" || href[0] == '#'):
			n.Data = "span"
		case isTag(n, "ul ol blockquote") && indent == maxIndent:
			n.Data = "div"
		case isTag(n, "ul ol blockquote"):
			childIndent++
			if len(attr(n, "start")) > 4 { // every line would be indented by the number's width
				n.Attr = nil
			}
		case isTag(n, "table") && !m.acceptTable(n):
			n.Data = "div"
		}
		m.simplify(ctx, n, childIndent)
	}
	// The converter joins adjacent texts in quadratic time, so separate them with empty spans.
	// First remove the elements that the converter would remove, since that makes more texts
	// adjacent.
	for _, n := range dom.AllChildNodes(parent) {
		if isTag(n, "input link meta") {
			parent.RemoveChild(n)
		} else if n.Type == html.TextNode && n.PrevSibling != nil && n.PrevSibling.Type == html.TextNode {
			parent.InsertBefore(newElement("span"), n)
		}
	}
}

// acceptTable reports whether a table is within the limits, and can be written as one without losing text or code.
func (m *markdownWriter) acceptTable(t *html.Node) bool {
	if dom.ContainsNode(t, func(n *html.Node) bool { return isTag(n, "table pre") }) {
		return false
	}
	span := func(cell *html.Node, key string) int {
		n, _ := strconv.Atoi(attr(cell, key))
		return min(max(n, 1), maxTableCells)
	}
	textOutsideCells := textSize(t)
	if caption := dom.FindFirstNode(t, func(n *html.Node) bool { return isTag(n, "caption") }); caption != nil {
		textOutsideCells -= textSize(caption)
	}
	widths := map[int]int{} // by row, with the cells that reach down from earlier rows
	rows, columns := 0, 0
	// A rejected table counts too, since measuring it takes time.
	defer func() { m.tableCells += rows * min(columns, maxTableColumns) }()
	for y, row := range dom.FindAllNodes(t, func(n *html.Node) bool { return isTag(n, "tr") }) {
		rows = max(rows, y+1)
		for _, cell := range dom.FindAllNodes(row, func(n *html.Node) bool { return isTag(n, "td th") }) {
			textOutsideCells -= textSize(cell)
			for dy := range span(cell, "rowspan") {
				widths[y+dy] += span(cell, "colspan")
				columns = max(columns, widths[y+dy])
				rows = max(rows, y+dy+1)
				if columns > maxTableColumns || m.tableCells+rows*columns > maxTableCells {
					return false
				}
			}
		}
	}
	return columns > 1 && textOutsideCells == 0 && m.tableCells+rows*columns <= maxTableCells
}

// render writes the elements that the converter would get wrong, and skips all that is left after a cancel or the limit.
func (m *markdownWriter) render(ctx converter.Context, w converter.Writer, n *html.Node) converter.RenderStatus {
	content := func() string {
		var b strings.Builder
		ctx.RenderChildNodes(ctx, &b, n)
		return b.String()
	}
	text := ""
	switch {
	case ctx.Err() != nil, m.linkBytes > maxFetchBytes:
	case n.Data == "br":
		text = "\n"
	case n.Data == "sup" && n.FirstChild != nil && n.FirstChild.Type == html.TextNode:
		_ = w.WriteByte('^') // or else 10² would read as 102
		return converter.RenderTryNext
	case dom.NameIsHeading(n.Data): // with escaping off, the converter corrupts a heading such as "C#"
		if heading := joinWords(content()); heading != "" {
			text = "\n\n" + strings.Repeat("#", int(n.Data[1]-'0')) + " " + heading + "\n\n"
		}
	case n.Data == "a": // the converter re-encodes queries, and keeps data: and javascript: URLs
		text = m.link(content(), attr(n, "href"))
	default:
		return converter.RenderTryNext
	}
	_, _ = w.WriteString(text)
	return converter.RenderSuccess
}

// link returns a link with an absolute URL, or only its label if the URL is of no use to a model.
func (m *markdownWriter) link(label, href string) string {
	m.linkBytes += len(m.baseURL.String()) + len(href)
	u, err := m.baseURL.Parse(strings.TrimSpace(href))
	words := joinWords(label)
	if words == "" || err != nil || !inList(u.Scheme, "http https mailto tel") {
		return label
	}
	before := label[:len(label)-len(strings.TrimLeft(label, " \n"))]
	after := label[len(strings.TrimRight(label, " \n")):]
	return before + "[" + words + "](" + parenthesesEscaper.Replace(u.String()) + ")" + after
}

func joinWords(s string) string { return strings.Join(strings.Fields(s), " ") }
