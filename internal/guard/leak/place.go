package leak

import (
	"strings"
	"unicode"
)

// place is a marker and its surroundings. Its ids are equal where the texts that they stand for have
// the same words, whatever their indentation and punctuation.
type place struct {
	span
	number     int      // of its line, from 1
	lead       string   // its line, up to the marker
	line       int      // the id of its line and of which marker on the line it is
	exact      int      // the same, but with the line's punctuation
	name       string   // the key that it is the value of, if any
	others     []string // the words of its line, if it is the only marker there
	section    int      // the id of the heading and the less indented lines above it
	parent     int      // the id of the nearest of those
	record     int      // the original's record that its own corresponds to, or 0
	neighbours [2]int   // the ids of the nearest lines with words, above and below
}

// layout finds the places in an original and then in its rewritten text, with ids common to both.
type layout struct {
	ids map[idKey]int
	// records maps the id of a line to the one record of the original that has it, or to 0 if several
	// have. A record is a paragraph, a list item or an object.
	records map[int]int
}

type idKey struct {
	within int
	text   string
}

func (l *layout) id(within int, text string) int {
	key := idKey{within, text}
	if l.ids[key] == 0 {
		l.ids[key] = len(l.ids) + 1
	}
	return l.ids[key]
}

// textLine is a line that has words.
type textLine struct {
	text                        string
	start, number               int
	id, section, parent, record int
}

func splitWords(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// lines splits text into lines, and gives each its section and record.
func (l *layout) lines(text string) (lines []textLine) {
	type parent struct{ indent, section, line int }
	parents := []parent{{indent: -1}}
	start, number, record, afterComment := 0, 0, 1, false
	for raw := range strings.Lines(text) {
		line := textLine{text: raw, start: start, number: number + 1}
		start += len(raw)
		number++
		words := strings.Join(splitWords(raw), " ")
		trimmed := strings.TrimSpace(raw)
		comment := strings.HasPrefix(trimmed, "#") || strings.HasPrefix(trimmed, "//")
		heading := strings.HasPrefix(trimmed, "[") && strings.HasSuffix(trimmed, "]") && !HasMarker(trimmed)
		if words == "" || heading || comment && !afterComment || strings.HasPrefix(trimmed, "- ") || trimmed[0] == '{' {
			record++
		}
		afterComment = comment
		if words == "" {
			continue
		}
		indent := len(raw) - len(strings.TrimLeft(raw, " \t"))
		if heading {
			parents = []parent{{-1, l.id(0, words), l.id(0, words)}}
		}
		depth := len(parents)
		for parents[depth-1].indent >= indent && !comment {
			depth--
		}
		line.id, line.record = l.id(0, words), record
		line.section, line.parent = parents[depth-1].section, parents[depth-1].line
		if !comment && !heading {
			parents = append(parents[:depth], parent{indent, l.id(line.section, words), line.id})
		}
		lines = append(lines, line)
	}
	return lines
}

// matchRecords maps each record to the original's record that its distinctive lines come from, or to
// 0 if they come from several. The first text that it sees is the original.
func (l *layout) matchRecords(lines []textLine) map[int]int {
	if l.records == nil {
		l.records = map[int]int{}
		for _, line := range lines {
			agree(l.records, line.id, line.record)
		}
	}
	matched := map[int]int{}
	for _, line := range lines {
		if record := l.records[line.id]; record != 0 {
			agree(matched, line.record, record)
		}
	}
	return matched
}

// agree stores value under key, or the zero value once key has been given different values.
func agree[K, V comparable](m map[K]V, key K, value V) {
	if old, ok := m[key]; ok && old != value {
		value = *new(V)
	}
	m[key] = value
}

// places returns the places of text's markers, in order.
func (l *layout) places(text string) (places []place) {
	markers := findMarkers(text)
	lines := l.lines(text)
	records := l.matchRecords(lines)
	for i, line := range lines {
		first, from := len(places), line.start
		p := place{number: line.number, line: line.id, section: line.section, parent: line.parent, record: records[line.record]}
		p.exact = l.id(0, strings.Trim(line.text, " \t\r\n,"))
		if i > 0 {
			p.neighbours[0] = lines[i-1].id
		}
		if i+1 < len(lines) {
			p.neighbours[1] = lines[i+1].id
		}
		for ; len(markers) > 0 && markers[0].start < line.start+len(line.text); markers = markers[1:] {
			p.span = markers[0]
			p.lead = text[line.start:p.start]
			p.name = keyBefore(text[from:p.start])
			p.line = l.id(p.line, markerPrefix)
			places = append(places, p)
			from = p.end
		}
		if len(places) == first+1 {
			places[first].others = splitWords(line.text)
		}
	}
	return places
}

// keyBefore returns the last word of text, leaving out a URL that text ends in.
func keyBefore(text string) string {
	if i := strings.LastIndex(text, "://"); i >= 0 && !strings.ContainsAny(text[i+len("://"):], "/ \"") {
		text = strings.TrimRight(text[:i], "abcdefghijklmnopqrstuvwxyz0123456789+")
	}
	words := splitWords(text)
	if len(words) == 0 {
		return ""
	}
	return words[len(words)-1]
}
