package tool

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

const (
	blockTags = "p div section article main header footer aside nav form fieldset figure figcaption details summary " +
		"address center table caption tr td th dl dt dd ul ol li pre blockquote hr h1 h2 h3 h4 h5 h6"
	// A table's row with more text than this is there for layout.
	maxRowBytes = 2000
)

// markdown writes elements out. Breaks, spaces and opening marks wait for the next
// word, so that an element with no words leaves no trace.
type markdown struct {
	out  strings.Builder
	base *url.URL
	skip func(*element) bool

	breaks int
	space  bool
	marks  string
	indent string // begins each line
	bullet string // takes indent's place on the next one
	inline bool   // all goes on one line
	listed bool   // no line is blank
	item   int    // the number of a list's next item, or 0
	rows   int    // written of the table under way
}

func markdownOf(e *element, base *url.URL, skip func(*element) bool) string {
	m := &markdown{base: base, skip: skip}
	m.children(e)
	return m.out.String()
}

func (m *markdown) gap(lines int) {
	if m.inline {
		m.space = true
	} else if m.breaks = max(m.breaks, lines); m.listed && m.bullet == "" {
		m.breaks = 1
	}
}

func (m *markdown) word(s string) {
	if m.out.Len() >= maxFetchBytes {
		return
	}
	if m.out.Len() == 0 {
		m.out.WriteString(cmp.Or(m.bullet, m.indent))
	} else if m.breaks > 0 {
		m.out.WriteString("\n\n"[:m.breaks] + cmp.Or(m.bullet, m.indent))
	} else if m.space {
		m.out.WriteByte(' ')
	}
	m.out.WriteString(m.marks + s)
	m.breaks, m.space, m.marks, m.bullet = 0, false, "", ""
}

func (m *markdown) text(s string) {
	m.space = m.space || strings.TrimLeftFunc(s, unicode.IsSpace) != s
	if words := strings.Fields(s); len(words) > 0 {
		m.word(strings.Join(words, " "))
		m.space = strings.TrimRightFunc(s, unicode.IsSpace) != s
	}
}

func (m *markdown) children(e *element) {
	for _, child := range e.children {
		m.write(child)
	}
}

// wrap writes what is in an element on one line, between two marks.
func (m *markdown) wrap(e *element, before, after string) {
	marks, inline, length := m.marks, m.inline, m.out.Len()
	m.marks, m.inline = marks+before, true
	m.children(e)
	m.inline = inline
	if m.out.Len() == length {
		m.marks = marks
	} else {
		m.out.WriteString(after)
	}
}

func (m *markdown) write(e *element) {
	switch {
	case e.tag == "":
		m.text(e.text)
	case e.is(unseenTags), m.out.Len() >= maxFetchBytes, m.skip(e):
	case e.tag == "a":
		m.link(e)
	case e.tag == "img":
		if alt := strings.TrimSpace(e.get("alt")); alt != "" {
			m.text("(image: " + alt + ")")
		}
	case e.tag == "code":
		m.wrap(e, "`", "`")
	case e.tag == "sup" && len(e.children) == 1 && e.children[0].tag == "":
		m.wrap(e, "^", "")
	case e.is("del s"):
		m.wrap(e, "~~", "~~")
	case e.tag == "br":
		m.gap(1)
	case !e.is(blockTags):
		m.children(e)
	default:
		lines := 2
		if e.is("li tr td th dt dd div") {
			lines = 1
		}
		m.gap(lines)
		m.block(e)
		m.gap(lines)
	}
}

func (m *markdown) block(e *element) {
	indent, listed := m.indent, m.listed
	defer func() { m.indent, m.listed = indent, listed }()
	switch {
	case m.inline:
		m.children(e)
	case e.is("h1 h2 h3 h4 h5 h6"):
		m.wrap(e, strings.Repeat("#", int(e.tag[1]-'0'))+" ", "")
	case e.is("ul ol"):
		outer := m.item
		m.item = 0
		if e.tag == "ol" {
			start, _ := strconv.Atoi(e.get("start"))
			m.item = max(1, start)
		}
		m.children(e)
		m.item = outer
	case e.tag == "li":
		mark := "- "
		if m.item > 0 {
			mark, m.item = strconv.Itoa(m.item)+". ", m.item+1
		}
		m.bullet, m.indent, m.listed = cmp.Or(m.bullet, indent)+mark, indent+strings.Repeat(" ", len(mark)), true
		m.children(e)
		m.bullet, m.breaks = "", min(m.breaks, 1)
	case e.tag == "blockquote":
		m.indent += "> "
		m.children(e)
	case e.tag == "pre":
		m.code(e)
	case e.tag == "table":
		m.rows = 0
		m.children(e)
	case e.tag == "tr":
		m.row(e)
	default:
		m.children(e)
	}
}

func (m *markdown) link(e *element) {
	href := strings.TrimSpace(e.get("href"))
	u, err := m.base.Parse(href)
	switch {
	case strings.HasPrefix(href, "#") && e.size <= len("¶"): // a heading's link to itself
	case err != nil || href == "" || href[0] == '#' || !among(u.Scheme, "http https mailto tel"):
		m.children(e)
	default:
		m.wrap(e, "[", "]("+strings.NewReplacer("(", "%28", ")", "%29").Replace(u.String())+")")
	}
}

func (m *markdown) code(e *element) {
	var code strings.Builder
	var gather func(*element)
	gather = func(e *element) {
		code.WriteString(e.text)
		if e.is(unseenTags + " button") {
			return
		}
		for _, child := range e.children {
			gather(child)
		}
		if e.tag == "br" || e.tag == "div" && !strings.HasSuffix(code.String(), "\n") {
			code.WriteByte('\n')
		}
	}
	gather(e)
	if e.size == 0 {
		return
	}
	fence := "```"
	if strings.Contains(code.String(), fence) {
		fence = "~~~~"
	}
	for line := range strings.SplitSeq(fence+"\n"+strings.Trim(code.String(), "\n")+"\n"+fence, "\n") {
		m.word(line)
		m.breaks = 1
	}
}

func (m *markdown) row(e *element) {
	cells := e.find(func(e *element) bool { return e.is("td th") })
	if len(cells) < 2 || e.size == 0 || e.size > maxRowBytes || len(e.find(func(e *element) bool { return e.is("table pre") })) > 0 {
		m.children(e)
		return
	}
	for _, cell := range cells {
		m.word("|")
		m.space = true
		m.wrap(cell, "", "")
		m.space = true
	}
	m.word("|")
	m.rows++
	if m.rows == 1 {
		m.breaks = 1
		m.word(strings.Repeat("| --- ", len(cells)) + "|")
	}
}
