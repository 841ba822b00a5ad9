package mediatype

import (
	"testing"

	"reins/internal/testkit/expect"
)

func TestTextWinsOverASignatureOfLetters(t *testing.T) {
	for data, want := range map[string]string{
		"":                        "text/plain",
		"BMW,3 Series\n":          "text/plain",
		"BMW;f\xe4hrt\r\n":        "text/plain",
		"ID3,Name\n":              "text/plain",
		"GIF89a is a format":      "text/plain",
		"\x01\x02 control codes":  "text/plain",
		"BM\x3a\x00\x00\x00":      "image/bmp",
		"\xff\xd8\xff\xe0":        "image/jpeg",
		"%PDF-1.4\n":              PDF,
		"\x00\x01\x02":            "application/octet-stream",
		"<html><body>BMW</body>x": "text/html",
	} {
		expect.Equal(t, data, Detect([]byte(data)), want)
	}
}
