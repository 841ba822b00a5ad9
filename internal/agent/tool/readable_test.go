package tool

import (
	"net/url"
	"strings"
	"testing"

	"reins/internal/testkit/expect"
)

var pageURL = &url.URL{Scheme: "https", Host: "example.com", Path: "/a/b"}

func TestPagesBecomeMarkdown(t *testing.T) {
	words := strings.TrimSpace(strings.Repeat("word ", 20))
	for page, want := range map[string]string{
		`<title>T</title><h1>T</h1><h2> Two <a href="#two">¶</a></h2><p>a <b>b</b>c<br>d<p>10<sup>2</sup> <code>x</code>`: "# T\n\n## Two\n\na bc\nd\n\n10^2 `x`",
		`<base href="/c/"><a href="d(1)"> e <div>f</div></a> <a href="javascript:g()">g</a><a href=/h></a>`:               "[e f](https://example.com/c/d%281%29) g",
		`x<ul><li><p>a<ol start=3><li>b<li></li><li>c</ol><li>d</ul>y`:                                                    "x\n\n- a\n  3. b\n  5. c\n- d\n\ny",
		`<table><tr><th>a<th>b<tr><td><p>c<td></table>`:                                                                   "| a | b |\n| --- | --- |\n| c | |",
		`<table><tr><td>a<td><table><tr><td>b</table></table>`:                                                            "a\n\nb",
		"<blockquote>a<br>b</blockquote><pre><code>c\n\n  d</code></pre>":                                                 "> a\n> b\n\n```\nc\n\n  d\n```",
		`<svg><title>no</title></svg><script/>no</script><style>no</style><img alt="A cat"><svg/> yes`:                    "(image: A cat) yes",

		`<nav>no</nav><p>no<main><header>head</header><div class="Site-sidebar">no</div><p hidden>no<p>` + words + `</main>`: "head\n\n" + words,
		`<header>no</header><div class="has-sidebar">` + words + `</div><aside>no</aside><footer>no</footer>`:                words,
		`<p>no</p><article>` + words + `</article>`:            words,
		`<article>a</article><article>` + words + `</article>`: "a\n\n" + words,
		`<main></main><nav>` + words + `</nav>`:                words,
	} {
		expect.Equal(t, page, readable(page, pageURL, false), want)
	}
	expect.Equal(t, "all", readable(`<nav>a</nav><main>`+words, pageURL, true), "a\n\n"+words)
}

func TestOddPagesStaySmall(t *testing.T) {
	expect.Equal(t, "a deep page", readable(strings.Repeat("<div>", 1000)+"<script>no</script>yes", pageURL, false), "yes")
	long := readable(`<base href="/`+strings.Repeat("a", 1<<16)+`/">`+strings.Repeat("<a href=x>x</a>", 100), pageURL, false)
	expect.Contains(t, long, "too large")
	expect.Equal(t, "within the limit", len(long) < maxFetchBytes+1<<17, true)
}

func TestCharsets(t *testing.T) {
	for _, c := range []struct{ header, body, want string }{
		{"text/html; charset=iso-8859-1", "café", "café"},
		{"text/html", "caf\xe9", "café"},
		{"text/html; charset=UTF-8", "é\xff", "é\uFFFD"},
		{"text/html; charset=Windows-1251", "<meta charset=utf-8>\xe4\xe0", "<meta charset=utf-8>да"},
		{"text/html", "<meta charset='koi8-r'>\xc4\xc1", "<meta charset='koi8-r'>да"},
		{"", "\xff\xfe\xe9\x00", "é"},
	} {
		got, err := decodePage([]byte(c.body), c.header)
		expect.OK(t, err)
		expect.Equal(t, c.body, got, c.want)
	}
	cut, _ := decodePage([]byte("a" + strings.Repeat("é", maxFetchBytes/2))[:maxFetchBytes], "")
	expect.Equal(t, "UTF-8 that was cut", cut[:3], "aé")
	if _, err := decodePage([]byte("\x82\xa0"), "text/html; charset=Shift_JIS"); err == nil || !strings.Contains(err.Error(), "shift_jis") {
		t.Errorf("Shift JIS gave %v", err)
	}
}

func FuzzReadable(f *testing.F) {
	f.Add(`<title>T</title><main><ol><li><a href=x><h1>y</h1></a><pre>z</pre><table><tr><td>a<td>b`)
	f.Fuzz(func(_ *testing.T, page string) {
		if text, err := decodePage([]byte(page), ""); err == nil {
			readable(text, pageURL, false)
		}
	})
}
