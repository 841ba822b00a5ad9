package tool

import (
	"context"
	"fmt"
	"net/url"
	"runtime/metrics"
	"strings"
	"testing"

	"reins/internal/base/plaintext"
	"reins/internal/testkit/expect"
)

var pageURL = &url.URL{Scheme: "https", Host: "example.com", Path: "/a/b"}

func markdownOf(t *testing.T, page string, all bool) string {
	t.Helper()
	text, err := readPage(t.Context(), page, pageURL, all)
	expect.OK(t, err)
	return text
}

func TestPagesBecomeMarkdown(t *testing.T) {
	for _, c := range []struct{ page, want string }{
		{`<title>T</title><h1>T</h1><h2> Two <a href="#two">¶</a></h2><p>a <b>b</b>c<br>d<p>10<sup>2</sup> <code>x</code>`,
			"# T\n\n## Two\n\na bc\nd\n\n10^2 `x`"},
		{`<base href="/c/"><base href="/z/"><a href="d(1)"> e <div>f</div></a> <a href="javascript:g()">g</a><a href=/h></a>`,
			"[e f](https://example.com/c/d%281%29)\n\ng"},
		{`<a href="?q=a+b;c">q </a>r <a href="data:text/plain,no">s</a><img src="data:image/png,no">`, "[q](https://example.com/a/b?q=a+b;c) r s"},
		{`x<ul><li><p>a<ol start=3><li>b<li></li><li>c</ol><li>d</ul>y`, "x\n\n- a\n  \n  3. b\n  4. c\n- d\n\ny"},
		{`<table><tr><th>a<th>b<tr><td><p>c<td></table>`, "| a | b |\n|---|---|\n| c |  |"},
		{`<table><tr><td colspan=2>a<tr><td rowspan=2>b<td>c<tr><td>d</table>`, "| a |  |\n|---|---|\n| b | c |\n|  | d |"},
		{`<table><tr><td>a<td><table><tr><td>b</table></table>`, "a\n\nb"},
		{`<table>a<tr><td>b<td>c</table>`, "a\n\nb\n\nc"},
		{"<blockquote>a<br>b</blockquote><pre><code class=language-go>c\n\n  d</code><button>no</button></pre>", "> a\n> b\n\n```go\nc\n\n  d\n```"},
		{`<svg><title>no</title></svg><script/>no</script><style>no</style><img alt="A cat"><svg/> yes`, "(image: A cat) yes"},
		{`<h1>C#</h1><h2>#</h2>a_b_c * 2 &lt; 3 &amp;lt; <del>old</del>`, "# C#\n\n## #\n\na_b_c * 2 < 3 &lt; ~~old~~"},
		{`hi`, "hi"},
	} {
		expect.Equal(t, c.page, markdownOf(t, c.page, false), c.want)
	}
}

func TestOnlyTheMainContentIsShownAndANoteSaysSo(t *testing.T) {
	words := strings.TrimSpace(strings.Repeat("Some words, and more. ", 40))
	for _, c := range []struct{ page, want string }{
		{`<nav>no</nav><p>no<main><header>head</header><p hidden>no<p style="display: none">no<p>` + words + `</main>`,
			"head\n\n" + words + mainOnlyNote},
		{`<header>no</header><div class="has-sidebar">` + words + `</div><aside>no</aside><footer>no</footer>`, words + mainOnlyNote},
		{`<div class="Site-sidebar">no</div><div><p>` + words + `</div>`, words + mainOnlyNote},
		{`<div><a href=/>no</a></div><article><p>` + words + `<p>` + words + `</article>`, words + "\n\n" + words + mainOnlyNote},
		{`<article>a</article><article>` + words + `</article>`, "a\n\n" + words},
		{`<main></main><nav>` + words + `</nav>`, words},
		{`Loading<div hidden>` + words, "Loading\n\n" + words},
	} {
		expect.Equal(t, c.page, markdownOf(t, c.page, false), c.want)
	}
	expect.Equal(t, "all", markdownOf(t, `<nav>a</nav><main>`+words, true), "a\n\n"+words)

	prose := "<p>" + words + "</p>"
	reference := `<div class=menu><a href=/>Home</a></div><div>` + prose + `<h4 class=code-header>fn push()</h4>
		<div class=extra><pre>v.push(1)</pre></div><ul><li><a href=pop>pop</a></ul><table><tr><td>x<td>1</table>` + prose + `</div>`
	expect.Contains(t, markdownOf(t, reference, false), "#### fn push()", "v.push(1)", "[pop]", "| x | 1 |")
	expect.Lacks(t, markdownOf(t, reference, false), "Home")

	index := `<div>` + prose + `</div><div><ul>` + strings.Repeat(`<li><a href=x>The title of a story</a>`, 100)
	expect.Equal(t, "links on an index page", strings.Count(markdownOf(t, index, false), "](https://"), 100)
}

// Each page fills the 2 MiB that are fetched. The bytes allocated stand in for the work done.
func TestPathologicalPagesStayWithinLimits(t *testing.T) {
	// This is in total, not at once, and allows for the race detector, under which pools reuse less.
	// Quadratic work would take many GiB.
	const maxAllocated = 1 << 30
	var unclosed, attributes strings.Builder
	for i := range 200_000 {
		fmt.Fprintf(&attributes, " a%d", i)
	}
	for i := range 400 {
		fmt.Fprintf(&unclosed, "<b id=%d>", i)
	}
	deep := func(tags string) string { return strings.Repeat(tags, 1000) }
	for _, c := range []struct{ name, start, repeated, want string }{
		{"nesting", "yes", "<div>", "yes"},
		{"a script in a deep page", deep("<div>") + "<script>no</script>yes", " ", "yes"},
		{"deep text", deep("<div>"), "word, ", "word, word"},
		{"deep paragraphs", strings.Repeat("<div>", 30), "<p>" + strings.Repeat("word, ", 20), "word, word"},
		{"deep quotes", deep("<blockquote>"), "x<br>", "too large"},
		{"deep code", deep("<ol start=9999><li>") + "<pre>x", "\n", "too large"},
		{"deep inline tags", deep("<s><sup>x<h1>"), "word ", "word word"},
		{"unclosed formatting", "<p>" + unclosed.String(), "<p>x", "too large"},
		{"bases", "<a href=x>x</a>", `<base href="a/">`, "[x](https://example.com/a/a/x)"},
		{"a long base", `<base href="/` + strings.Repeat("a", 1<<16) + `/">`, "<a href=x>x</a>", "too large"},
		{"links", "", "<a href=/x>a link</a> ", "[a link]"},
		{"split text", "", "some words<!---->and more<meta>", "wordsand"},
		{"rows", "<table>", "<tr><td>a<td>b", "| a | b |"},
		{"columns", "<table><tr>", "<td colspan=2>a", "a\n\na"},
		{"a ragged table", "<table><tr>" + strings.Repeat("<td>a", 400), "<tr>", "a\n\na"},
		{"huge spans", "", "<table><tr><td colspan=999999999 rowspan=999999999>a<td>b</table>", "a\n\nb"},
		{"tall spans", "", "<table><tr><td rowspan=100000>a<td>b</table>", "a\n\nb"},
		{"attributes", "<p" + attributes.String() + ">x", " ", "x"},
		{"work for Readability", strings.Repeat("<div><p>Some words, and more.</div>", 9000), " ", "Some words"},
		{"retries for Readability", strings.Repeat("<div class=sidebar><font><br><br>x</font></div>", 4900), " ", "x"},
		{"headings for Readability", "<title>" + deep("word ") + deep("word ") + "</title>" + strings.Repeat("<h1>a b</h1>", 19000), " ", "# a b"},
	} {
		t.Run(c.name, func(t *testing.T) {
			page := c.start + strings.Repeat(c.repeated, (maxFetchBytes-len(c.start))/len(c.repeated))
			var text string
			expect.AllocatesAtMost(t, maxAllocated, func() { text = markdownOf(t, page, false) })
			expect.Equal(t, "has "+c.want, strings.Contains(text, c.want), true)
			expect.Equal(t, "within the size limit", len(text) < maxFetchBytes+2*maxTitleBytes, true)
		})
	}
}

func TestACancelStopsTheConversion(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := readPage(ctx, "<p>x", pageURL, false)
	expect.Equal(t, "readPage's error", err, context.Canceled)
	_, err = pageToMarkdown(ctx, "<p>x", pageURL, false)
	expect.Equal(t, "the conversion's own error", err, context.Canceled)
}

// cancelAtAllocation is a context that is cancelled once the process has allocated so many bytes,
// which puts the cancel at the same point of the work on any machine.
type cancelAtAllocation struct {
	context.Context
	cancel context.CancelFunc
	bytes  uint64
	sample []metrics.Sample
}

func (c *cancelAtAllocation) allocated() uint64 {
	metrics.Read(c.sample)
	return c.sample[0].Value.Uint64()
}

func (c *cancelAtAllocation) Err() error {
	if c.allocated() >= c.bytes {
		c.cancel()
	}
	return c.Context.Err()
}

func TestACancelInTheMiddleOfAPageStopsTheWork(t *testing.T) {
	page := strings.Repeat("<p>Some words and <a href=/x>a link</a>", 15_000)
	convert := func(cancelAfter uint64) (allocated uint64, err error) {
		ctx := &cancelAtAllocation{sample: []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}}
		ctx.Context, ctx.cancel = context.WithCancel(t.Context())
		defer ctx.cancel()
		start := ctx.allocated()
		ctx.bytes = start + cancelAfter
		_, err = pageToMarkdown(ctx, page, pageURL, false)
		return ctx.allocated() - start, err
	}
	whole, err := convert(1 << 40)
	expect.OK(t, err)
	for _, percent := range []uint64{5, 20, 40, 60} {
		allocated, err := convert(whole * percent / 100)
		expect.Equal(t, "the error", err, context.Canceled)
		if done := 100 * allocated / whole; done > percent+20 {
			t.Errorf("after a cancel at %d%% of the work, it went on to %d%%", percent, done)
		}
	}
}

func FuzzPageToMarkdown(f *testing.F) {
	f.Add(`<title>T</title><main><ol><li><a href=x><h1>y</h1></a><pre>z</pre><table><tr><td>a<td>b`)
	f.Fuzz(func(t *testing.T, page string) {
		if text, err := plaintext.Parse([]byte(page), "", ""); err == nil {
			markdownOf(t, text.Content, false)
		}
	})
}
