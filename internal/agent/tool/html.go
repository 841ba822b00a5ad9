package tool

import (
	"context"
	"slices"
	"strings"

	"github.com/JohannesKaufmann/dom"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"reins/internal/core/run"
)

const (
	maxPageDepth = 200
	// maxPageTokens bounds the tags, texts and lines of preformatted text that are read from one page.
	maxPageTokens = 200_000
	// maxAttrBytes bounds every attribute but href, since the libraries reread them many times.
	maxAttrBytes = 200
)

const (
	voidTags = "area base br col embed hr img input link meta param source track wbr"
	// nonTextTags are the elements whose content is not part of a page's text.
	nonTextTags = "script style svg template noscript iframe title select textarea canvas"
)

// keptAttrs are the attributes that affect the Markdown or the choice of the main content.
var keptAttrs = strings.Fields("href alt class id role hidden aria-hidden start colspan rowspan")

// inList reports whether word is in a list of words separated by spaces.
func inList(word, list string) bool {
	for item := range strings.SplitSeq(list, " ") {
		if item == word {
			return true
		}
	}
	return false
}

func isTag(n *html.Node, tags string) bool { return n.Type == html.ElementNode && inList(n.Data, tags) }

func attr(n *html.Node, key string) string { return dom.GetAttributeOr(n, key, "") }

func newElement(tag string) *html.Node {
	return &html.Node{Type: html.ElementNode, Data: tag, DataAtom: atom.Lookup([]byte(tag))}
}

// openElements is the stack of elements whose end tags have not come yet. The body is at the bottom.
type openElements []*html.Node

// close closes the innermost element with one of tags, unless an element with one of barriers is further in.
func (s *openElements) close(tags, barriers string) {
	for i, n := range slices.Backward((*s)[1:]) {
		if isTag(n, tags) {
			*s = (*s)[:i+1]
			return
		}
		if isTag(n, barriers) {
			return
		}
	}
}

// closeImplied closes the elements that a start tag ends, as <li> ends the previous item.
func (s *openElements) closeImplied(tag string) {
	switch {
	case tag == "li":
		s.close("li", "ul ol")
	case inList(tag, "dt dd"):
		s.close("dt dd", "dl")
	case inList(tag, "td th"):
		s.close("td th", "table")
	case inList(tag, "tr a"):
		s.close(tag, "table")
	case dom.NameIsBlockNode(tag) && s.top().Data == "p":
		s.close("p", "")
	}
}

func (s *openElements) top() *html.Node { return (*s)[len(*s)-1] }

// parseHTML returns a page as one <body> element, and whether all of it fitted the limits.
//
// It takes time and memory in proportion to the page's size, which html.Parse does not: like a browser,
// that function copies every unclosed formatting tag into each later paragraph. It also rejects deep pages.
// It stops early if ctx ends.
func parseHTML(ctx context.Context, page string) (body *html.Node, complete bool) {
	body = newElement("body")
	open := openElements{body}
	tokenizer := html.NewTokenizer(strings.NewReader(page))
	for count := 0; tokenizer.Next() != html.ErrorToken; count++ {
		token := tokenizer.Token()
		if token.Type == html.TextToken && slices.ContainsFunc(open, func(n *html.Node) bool { return n.Data == "pre" }) {
			for end, r := range token.Data {
				if r == '\n' {
					count++
				}
				if count >= maxPageTokens {
					open.top().AppendChild(&html.Node{Type: html.TextNode, Data: token.Data[:end]})
					break
				}
			}
		}
		switch {
		case count >= maxPageTokens, ctx.Err() != nil:
			return body, false
		case token.Type == html.TextToken:
			open.top().AppendChild(&html.Node{Type: html.TextNode, Data: token.Data})
		case token.Type == html.CommentToken, token.Type == html.DoctypeToken, inList(token.Data, "html head body"):
		case token.Type == html.EndTagToken && inList(token.Data, "table tr td th"):
			open.close(token.Data, "table")
		case token.Type == html.EndTagToken:
			open.close(token.Data, "td th")
		default:
			open.closeImplied(token.Data)
			open = open[:min(len(open), maxPageDepth)] // deeper elements become siblings
			n := elementOf(token)
			open.top().AppendChild(n)
			if token.Type == html.StartTagToken && !isTag(n, voidTags) || isTag(n, "script style") {
				open = append(open, n)
			}
		}
	}
	return body, true
}

// elementOf makes the element for a start tag. A style of display:none becomes the attribute hidden.
func elementOf(token html.Token) *html.Node {
	n := newElement(token.Data)
	for _, a := range token.Attr {
		if a.Key == "style" && strings.Contains(strings.ReplaceAll(a.Val, " ", ""), "display:none") {
			a = html.Attribute{Key: "hidden"}
		}
		if a.Key != "href" && a.Key != "alt" {
			a.Val = run.Head(a.Val, maxAttrBytes)
		}
		if _, repeated := dom.GetAttribute(n, a.Key); !repeated && slices.Contains(keptAttrs, a.Key) {
			n.Attr = append(n.Attr, a)
		}
	}
	return n
}

// removeAll removes the elements under n that match.
func removeAll(n *html.Node, match func(*html.Node) bool) {
	for _, child := range dom.AllChildElements(n) {
		if match(child) {
			n.RemoveChild(child)
		} else {
			removeAll(child, match)
		}
	}
}

// clearIfCancelled removes all that is in n if ctx has ended, which leaves later steps nothing to work on.
func clearIfCancelled(ctx context.Context, n *html.Node) {
	for n.FirstChild != nil && ctx.Err() != nil {
		n.RemoveChild(n.FirstChild)
	}
}

// textSize counts the bytes of text in n, without white space.
func textSize(n *html.Node) (size int) {
	if n.Type == html.TextNode {
		for word := range strings.FieldsSeq(n.Data) {
			size += len(word)
		}
	}
	for child := range n.ChildNodes() {
		size += textSize(child)
	}
	return size
}
