package tool

import (
	"context"
	"net/url"
	"strconv"
	"strings"

	readability "codeberg.org/readeck/go-readability/v2"
	"github.com/JohannesKaufmann/dom"
	"golang.org/x/net/html"

	"reins/internal/base/panics"
	"reins/internal/core/run"
)

const (
	// Readability cannot be cancelled, and rereads a text once for each element around it. It is
	// not run on a page with more elements, or with more bytes of text counted in that way.
	maxArticleElements = 20_000
	maxArticleWork     = 16 << 20

	maxTitleBytes = 1000

	mainOnlyNote = "\n\n[only the main content is shown: set all to true for the whole page]"
	tooLargeNote = "\n[the page goes on, but is too large to read]"
)

// readPage is pageToMarkdown in a goroutine of its own, so that it returns as soon as ctx ends.
func readPage(ctx context.Context, page string, pageURL *url.URL, all bool) (string, error) {
	var text string
	done := make(chan error, 1)
	go func() {
		done <- panics.Catch(func() (err error) {
			text, err = pageToMarkdown(ctx, page, pageURL, all)
			return err
		})
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// pageToMarkdown returns a page's title and main content, or with all set, its whole text.
// If any text is left out, the result ends with a note that says so.
func pageToMarkdown(ctx context.Context, page string, pageURL *url.URL, all bool) (string, error) {
	content, complete := parseHTML(ctx, page)
	clearIfCancelled(ctx, content)
	title, baseURL := pageHead(content, pageURL)
	removeAll(content, func(n *html.Node) bool { return isTag(n, nonTextTags) })
	note := ""
	if !all {
		total := textSize(content)
		content = mainContent(ctx, content)
		size := textSize(content)
		if 4*size < min(total, 800) { // the text is nearly all in menus, or is hidden until a script runs
			return pageToMarkdown(ctx, page, pageURL, true)
		}
		if size < total {
			note = mainOnlyNote
		}
	}
	text, fitted, err := toMarkdown(ctx, content, baseURL)
	if firstLine, _, _ := strings.Cut(text, "\n"); strings.TrimLeft(firstLine, "# ") != title {
		text = title + "\n\n" + text
	}
	if !complete || !fitted {
		note += tooLargeNote
	}
	return strings.TrimSpace(text + note), err
}

// pageHead returns a page's title, and the URL that its links are relative to. Only the first <base> counts.
func pageHead(body *html.Node, pageURL *url.URL) (title string, baseURL *url.URL) {
	removeAll(body, func(n *html.Node) bool { return isTag(n, "svg template") }) // their titles are not the page's
	if n := dom.FindFirstNode(body, func(n *html.Node) bool { return isTag(n, "title") }); n != nil {
		title = run.OneLine(dom.CollectText(n), maxTitleBytes)
	}
	if n := dom.FindFirstNode(body, func(n *html.Node) bool { return isTag(n, "base") && attr(n, "href") != "" }); n != nil {
		if baseURL, err := pageURL.Parse(attr(n, "href")); err == nil {
			return title, baseURL
		}
	}
	return title, pageURL
}

// mainContent removes what a page marks as hidden or as navigation, and returns the part that it
// marks as main. If the page marks none, Readability chooses.
func mainContent(ctx context.Context, body *html.Node) *html.Node {
	removeAll(body, func(n *html.Node) bool { return ctx.Err() != nil || isHiddenOrNavigation(n) })
	clearIfCancelled(ctx, body)
	if main := dom.FindFirstNode(body, func(n *html.Node) bool { return isTag(n, "main") || attr(n, "role") == "main" }); main != nil {
		dom.RemoveNode(main)
		return main
	}
	return findArticle(body)
}

func isHiddenOrNavigation(n *html.Node) bool {
	if _, hidden := dom.GetAttribute(n, "hidden"); hidden || attr(n, "aria-hidden") == "true" {
		return true
	}
	if isTag(n, "header footer aside") { // within the content, these hold a headline or a note
		for parent := range n.Ancestors() {
			if isTag(parent, "main article section") || attr(parent, "role") == "main" {
				return false
			}
		}
		return n.Data != "header" || !dom.ContainsNode(n, func(n *html.Node) bool { return isTag(n, "h1 h2 h3") })
	}
	return isTag(n, "nav dialog") || inList(attr(n, "role"), "navigation banner contentinfo complementary search dialog menu menubar")
}

// findArticle returns the elements that Readability takes for the article. It returns body if they
// are too short for an article, or hold less than half of the text, as on a page of links.
//
// It returns the page's own elements and not Readability's cleaned copies, because that cleaning is
// meant for news: on reference pages it deletes signatures, code samples and lists of links.
func findArticle(body *html.Node) *html.Node {
	const indexAttr = "data-index"
	elements := dom.FindAllNodes(body, func(n *html.Node) bool { return n.Type == html.ElementNode })
	if len(elements) > maxArticleElements || nestedSize(body, 1) > maxArticleWork {
		return body
	}
	for i, n := range elements {
		n.Attr = append(n.Attr, html.Attribute{Key: indexAttr, Val: strconv.Itoa(i)})
	}
	root := newElement("html")
	root.AppendChild(body)
	parser := readability.NewParser()
	found, err := parser.ParseDocument(root, nil) // works on a copy
	root.RemoveChild(body)
	if err != nil || found.Node == nil {
		return body
	}
	result := found.Node.Parent
	var chosen []*html.Node
	size := 0
	removeAll(result, func(n *html.Node) bool { // visits only the outermost of the page's elements
		i, err := strconv.Atoi(attr(n, indexAttr))
		if err == nil {
			chosen = append(chosen, elements[i])
			size += textSize(elements[i])
		}
		return err == nil
	})
	keptLooseText := textSize(result) > 0 // text that is directly in the body
	if keptLooseText || size < max(textSize(body)/2, parser.CharThresholds) {
		return body
	}
	article := newElement("article")
	for _, n := range chosen {
		dom.RemoveNode(n)
		article.AppendChild(n)
	}
	return article
}

// nestedSize adds up the sizes of the nodes in n, each multiplied by its depth.
func nestedSize(n *html.Node, depth int) int {
	const nodeBytes = 32
	size := depth * (nodeBytes + len(n.Data))
	for child := range n.ChildNodes() {
		size += nestedSize(child, depth+1)
	}
	return size
}
