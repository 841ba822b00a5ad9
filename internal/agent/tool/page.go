package tool

import (
	"slices"
	"strings"

	"golang.org/x/net/html"
)

const (
	maxPageDepth = 200
	maxPageNodes = 200_000
)

// element is a part of a page: a tag, or text if it has none.
type element struct {
	tag, text string
	attrs     []html.Attribute
	children  []*element
	size      int // of the visible text within, white space aside
}

func (e *element) attr(name string) (value string, ok bool) {
	for _, a := range e.attrs {
		if a.Key == name {
			return a.Val, true
		}
	}
	return "", false
}

func (e *element) get(name string) string {
	value, _ := e.attr(name)
	return value
}

// is reports whether the element has one of some tags, which spaces part.
func (e *element) is(tags string) bool { return among(e.tag, tags) }

func among(word, words string) bool {
	for w := range strings.SplitSeq(words, " ") {
		if w == word {
			return true
		}
	}
	return false
}

// find returns the outermost elements within e that match.
func (e *element) find(match func(*element) bool) (found []*element) {
	for _, child := range e.children {
		if match(child) {
			found = append(found, child)
		} else if !child.is(unseenTags) {
			found = append(found, child.find(match)...)
		}
	}
	return found
}

const (
	voidTags   = "area base br col embed hr img input link meta param source track wbr"
	unseenTags = "script style svg template noscript iframe title select textarea canvas"
)

// parsePage makes a tree in time and memory that follow the page's size. A browser's
// algorithm does not: it copies every unclosed tag into each later paragraph.
func parsePage(page string) (root *element, whole bool) {
	root = &element{tag: "html"}
	open, nodes := []*element{root}, 0
	// shut closes the innermost of some tags, unless one of the bounds comes first.
	shut := func(tags, bounds string) {
		for i, e := range slices.Backward(open[1:]) {
			if e.is(tags) {
				open = open[:i+1]
				return
			} else if e.is(bounds) {
				return
			}
		}
	}
	for tokens := html.NewTokenizer(strings.NewReader(page)); nodes < maxPageNodes && tokens.Next() != html.ErrorToken; nodes++ {
		t := tokens.Token()
		e := &element{tag: t.Data, attrs: t.Attr}
		switch {
		case t.Type == html.TextToken:
			e = &element{text: t.Data}
		case t.Type == html.CommentToken, t.Type == html.DoctypeToken, e.is("html head body"):
			continue
		case t.Type == html.EndTagToken && e.is("table tr td th"):
			shut(e.tag, "table")
			continue
		case t.Type == html.EndTagToken:
			shut(e.tag, "td th")
			continue
		case e.is("li"):
			shut("li", "ul ol")
		case e.is("dt dd"):
			shut("dt dd", "dl")
		case e.is("td th"):
			shut("td th", "table")
		case e.is("tr"):
			shut("tr", "table")
		case e.is("a"):
			shut("a", "table")
		case e.is(blockTags) && open[len(open)-1].tag == "p":
			shut("p", "")
		}
		if e.tag != "" { // past the limit, tags follow one another
			open = open[:min(len(open), maxPageDepth)]
		}
		parent := open[len(open)-1]
		if t.Type == html.StartTagToken && !e.is(voidTags) || t.Type == html.SelfClosingTagToken && e.is("script style") {
			open = append(open, e)
		}
		parent.children = append(parent.children, e)
	}
	root.measure()
	return root, nodes < maxPageNodes
}

func (e *element) measure() int {
	e.size = len(strings.TrimSpace(e.text))
	if !e.is(unseenTags) {
		for _, child := range e.children {
			e.size += child.measure()
		}
	}
	return e.size
}
