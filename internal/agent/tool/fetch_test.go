package tool

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"reins/internal/base/plaintext"
	"reins/internal/testkit/expect"
)

func TestBodiesAreDecoded(t *testing.T) {
	lateUTF8 := strings.Repeat("a", 2000) + "é"
	for _, c := range []struct{ header, body, want string }{
		{"text/html; charset=iso-8859-1", "café", "café"},
		{"text/html", lateUTF8, lateUTF8},
		{"text/html", "caf\xe9", "café"},
		{"text/html; charset=UTF-8", "é\xff", "é\uFFFD"},
		{"text/html; charset=Windows-1251", "<meta charset=utf-8>\xe4\xe0", "<meta charset=utf-8>да"},
		{"text/html", "<meta charset='koi8-r'>\xc4\xc1", "<meta charset='koi8-r'>да"},
		{"", "\xff\xfe\xe9\x00", "é"},
		{"", "\uFEFFé", "é"},
		{"text/html; charset=Shift_JIS", "\x93\x8c\x8b\x9e\x82\xcc\x93\x56\x8b\x43", "東京の天気"},
		{"text/html", "<meta charset=gbk>\xd6\xd0\xce\xc4", "<meta charset=gbk>中文"},
		{"", "BMW makes cars", "BMW makes cars"},
		{"text/plain", "BMW f\xe4hrt", "BMW fährt"},
	} {
		got, err := plaintext.Parse([]byte(c.body), "", c.header)
		expect.OK(t, err)
		expect.Equal(t, c.body, got.Content, c.want)
	}
	cut, _ := readText(t.Context(), []byte("a"+strings.Repeat("é", maxFetchBytes/2)), &http.Response{}, fetchInput{})
	expect.Equal(t, "UTF-8 that was cut inside a character", cut[:3], "aé")
}

func TestFilesAreNotTakenForPages(t *testing.T) {
	for _, body := range []string{"\x00\x01", "%PDF-1.4\n", "\x89PNG\r\n\x1a\n\x00\x00"} {
		_, err := readText(t.Context(), []byte(body), &http.Response{Header: http.Header{"Content-Type": {"text/html"}}}, fetchInput{})
		expect.Contains(t, fmt.Sprint(err), "not text")
	}
}
