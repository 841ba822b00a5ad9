package tool

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"reins/internal/core/run"
)

var charsetLabel = regexp.MustCompile(`(?i)(?:charset|<\?xml[^>]*encoding)\s*=\s*["']?([\w-]{1,40})`)

// decodePage returns a page as UTF-8. What is UTF-8 already is taken for that, whatever
// it claims: text in another charset almost never is, and wrong labels are common.
func decodePage(body []byte, contentType string) (string, error) {
	body, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	text := strings.ToValidUTF8(string(body), "\uFFFD")
	if utf8.Valid(body) || len(body) == maxFetchBytes && utf8.ValidString(run.Head(string(body), len(body)-1)) { // cut inside a character
		return text, nil
	}
	label := ""
	if m := charsetLabel.FindStringSubmatch(contentType + "\n" + string(body[:min(len(body), 4096)])); m != nil {
		label = strings.ToLower(m[1])
	}
	if label == "utf-8" || label == "utf8" {
		return text, nil
	}
	table := charsetNamed(label)
	if table == nil {
		return "", fmt.Errorf("the page is in the charset %s, which cannot be read", label)
	}
	return table.NewDecoder().String(string(body))
}

// charsetNamed knows the charsets of one byte that the web uses. The tables for
// Chinese, Japanese and Korean would add a megabyte to the program.
func charsetNamed(label string) *charmap.Charmap {
	switch strings.NewReplacer("-", "", "_", "", "windows", "", "cp", "", "iso", "").Replace(label) {
	case "", "1252", "88591", "latin1", "ascii", "usascii":
		return charmap.Windows1252
	case "1250":
		return charmap.Windows1250
	case "1251":
		return charmap.Windows1251
	case "1253":
		return charmap.Windows1253
	case "1254", "88599":
		return charmap.Windows1254
	case "1255", "88598", "88598i":
		return charmap.Windows1255
	case "1256":
		return charmap.Windows1256
	case "1257":
		return charmap.Windows1257
	case "874", "tis620":
		return charmap.Windows874
	case "88592", "latin2":
		return charmap.ISO8859_2
	case "88595":
		return charmap.ISO8859_5
	case "88597":
		return charmap.ISO8859_7
	case "885915":
		return charmap.ISO8859_15
	case "koi8r", "koi8u":
		return charmap.KOI8U
	}
	return nil
}
