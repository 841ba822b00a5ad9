package tool

import (
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// readable returns a page as Markdown: its title and main content, or with all set,
// the navigation and the like as well.
func readable(page string, address *url.URL, all bool) string {
	root, whole := parsePage(page)
	for _, e := range root.find(func(e *element) bool { return e.tag == "base" }) {
		if base, err := address.Parse(e.get("href")); err == nil {
			address = base
		}
	}
	text := ""
	if !all {
		content, marked := mainContent(root)
		text = markdownOf(content, address, func(e *element) bool { return surrounds(e, content, marked) })
	}
	if len(text) < min(root.size/4, 200) || text == "" { // the guess has left nothing to read
		text = markdownOf(root, address, func(*element) bool { return false })
	}
	if titles := root.find(func(e *element) bool { return e.tag == "title" }); len(titles) > 0 {
		title := markdownOf(&element{children: titles[0].children}, address, func(*element) bool { return false })
		if first, _, _ := strings.Cut(text, "\n"); strings.TrimLeft(first, "# ") != title {
			text = strings.TrimSpace(title + "\n\n" + text)
		}
	}
	if !whole || len(text) >= maxFetchBytes {
		text += "\n[the page goes on, but is too large to read]"
	}
	return text
}

// mainContent returns the part that the page marks as such, or else the page. An
// article must hold most of the words: it may be one comment, or one of a list.
func mainContent(root *element) (content *element, marked bool) {
	bySize := func(a, b *element) int { return a.size - b.size }
	if found := root.find(func(e *element) bool { return e.tag == "main" || e.get("role") == "main" }); len(found) > 0 {
		return slices.MaxFunc(found, bySize), true
	}
	if found := root.find(func(e *element) bool { return e.tag == "article" }); len(found) == 1 && found[0].size > root.size/2 {
		return found[0], true
	}
	return root, false
}

// surrounds reports whether an element is navigation or the like. Inside content that is
// marked, a header holds the headline and an aside a note.
func surrounds(e, content *element, marked bool) bool {
	_, hidden := e.attr("hidden")
	switch {
	case e.size > content.size/2 && !e.is("nav"): // whatever it is called, it is what there is to read
		return false
	case hidden, e.get("aria-hidden") == "true", strings.Contains(strings.ReplaceAll(e.get("style"), " ", ""), "display:none"):
		return true
	case e.is("nav dialog"), among(e.get("role"), "navigation banner contentinfo complementary search dialog menu menubar"):
		return true
	case e.is("header"):
		return !marked && len(e.find(func(e *element) bool { return e.is("h1 h2 h3") })) == 0
	case e.is("footer aside"):
		return !marked
	case e.is("button"):
		return e.size < 20 // a longer one is a question that unfolds
	}
	// An id is often made of a section's heading, so "menu" and "cookies" may be just that.
	names := strings.FieldsFunc(strings.ToLower(e.get("class")), func(r rune) bool { return !unicode.IsLetter(r) })
	return e.is("div ul ol span table") && (among(e.get("id"), "nav navbar sidebar footer") || slices.ContainsFunc(names, func(name string) bool {
		return among(name, "nav navbar navbox navigation sidebar breadcrumb breadcrumbs footer consent advert advertisement editsection dropdown")
	}))
}
