package leak_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"reins/internal/guard/leak"
	"reins/internal/testkit/expect"
)

func TestStreamHoldsOnlyWhatCouldBeASecret(t *testing.T) {
	st := scanner.Stream()
	for _, step := range [][2]string{
		{"Hello, world. ", "Hello, world. "},
		{"It is correct-ho", "It is "},
		{"use. Or correct-horse", "correct-house. Or "},
		{"-battery. \xc3", mark + ". "},
		{"\xa9 " + github, "é [REDACTED:github_token]"},
		{body(5000), ""},
		{" sk-", " "},
	} {
		if got := st.Write(step[0]); got != step[1] {
			t.Fatalf("Write(%.40q) = %q, want %q", step[0], got, step[1])
		}
	}
	rest := st.Flush()
	if again := st.Flush(); rest != "sk-" || again != "" {
		t.Errorf("Flush gave %q, then %q", rest, again)
	}
}

func TestStreamHoldsABoundedTail(t *testing.T) {
	for _, text := range []string{header + strings.Repeat(" ", 5000), strings.Repeat("-", 5000), strings.Repeat("xoxb-", 1000)} {
		if held := len(text) - len(scanner.Stream().Write(text)); held > 300 {
			t.Errorf("%.40q: holds %d bytes", text, held)
		}
	}
}

// checkProperties tests the package's guarantees on one text.
func checkProperties(t *testing.T, text string, seed uint64) {
	whole, _ := scanner.Redact(text)
	if strings.Contains(whole, secret) || strings.Contains(whole, needsEscaping) {
		t.Fatalf("a secret survives in %q", whole)
	}
	if again, _ := scanner.Redact(whole); again != whole {
		t.Fatalf("%q became %q, then %q", text, whole, again)
	}

	random := rand.New(rand.NewPCG(seed, 0))
	st := scanner.Stream()
	streamed := ""
	for rest := text; rest != ""; {
		n := min(len(rest), random.IntN(2+int(seed%40)))
		piece := st.Write(rest[:n])
		if utf8.ValidString(text) && !utf8.ValidString(piece) {
			t.Fatalf("%q: the piece %q splits a character", text, piece)
		}
		streamed += piece
		rest = rest[n:]
	}
	streamed += st.Flush()
	if streamed != whole {
		t.Fatalf("%q\nstreamed %q\n   whole %q", text, streamed, whole)
	}

	if out, _ := scanner.RedactJSON([]byte(text)); json.Valid([]byte(text)) && !json.Valid(out) {
		t.Fatalf("%q became invalid: %q", text, out)
	}
	out, _ := scanner.RedactJSON([]byte(quote(text)))
	var decoded string
	if err := json.Unmarshal(out, &decoded); err != nil || strings.Contains(decoded, secret) || strings.Contains(decoded, needsEscaping) {
		t.Fatalf("%q in JSON became %s (%v)", text, out, err)
	}
}

func fragments() []string {
	parts := append(slices.Sorted(maps.Keys(keys)), ordinary...)
	for _, c := range redactions {
		parts = append(parts, c.text)
	}
	return append(parts, needsEscaping, header, footer, line, mark, " ", "\n", `\`, `"`, "-", "é😀", `\u00`)
}

func TestPropertiesOfSplicedTexts(t *testing.T) {
	parts := fragments()
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 1))
		text := ""
		for range random.IntN(8) {
			part := parts[random.IntN(len(parts))]
			cut := random.IntN(len(part))
			text += []string{part, part, part[:cut], part[cut:]}[random.IntN(4)]
		}
		checkProperties(t, text, seed)
	}
}

func FuzzRedact(f *testing.F) {
	for i, text := range fragments() {
		f.Add(text, uint64(i))
		f.Add(`{"k":`+quote(text)+`}`, uint64(i))
	}
	f.Fuzz(checkProperties)
}

// A secret that needs escaping makes a scanner unescape every string. A scanner that skips strings
// must give the same result.
func TestSkippingStringsMissesNothing(t *testing.T) {
	quick := leak.New(secret, "abcdefghi/")
	thorough := leak.New(secret, "abcdefghi/", "\x02never there")
	parts := fragments()
	redacted := 0
	parts = append(parts, "abcdefghi/", secret)
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 2))
		text := parts[random.IntN(len(parts))] + parts[random.IntN(len(parts))]
		for range 1 + random.IntN(4) {
			var layer strings.Builder
			for _, r := range text {
				switch {
				case r == '/' && random.IntN(2) == 0:
					layer.WriteString(`\/`)
				case r < 0x100 && random.IntN(100) == 0:
					fmt.Fprintf(&layer, `\u%04x`, r)
				default:
					layer.WriteString(strings.TrimSuffix(quote(string(r))[1:], `"`))
				}
			}
			text = layer.String()
		}
		doc := []byte(`"` + text + `"`)
		got, kinds := quick.RedactJSON(doc)
		if want, _ := thorough.RedactJSON(doc); string(got) != string(want) {
			t.Fatalf("%s\n got %s\nwant %s", doc, got, want)
		}
		redacted += min(1, len(kinds))
	}
	expect.Equal(t, "many of the texts held a secret", redacted > 500, true)
}
