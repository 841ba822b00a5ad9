package knowledge

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"reins/internal/core/run"
)

const (
	maxTerms     = 12
	maxHits      = 6
	excerptBytes = 700
)

// stopWords are ignored unless the query has no other words.
const stopWords = " a about an and are at did do for how i in is it me my of on or s that the to was we what when where who with you "

// fold lowercases text and removes its accents.
func fold(text string) string {
	text = strings.ToLower(text)
	if !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return text
	}
	return norm.NFC.String(strings.Map(func(r rune) rune {
		if '\u0300' <= r && r <= '\u036f' {
			return -1
		}
		return r
	}, norm.NFD.String(text)))
}

func isWordRune(r rune) bool { return unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) }

// isUnspacedScript reports whether a letter is of a script that puts no space between words.
func isUnspacedScript(r rune) bool {
	return r >= utf8.RuneSelf && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer)
}

// queryTerms returns a query's words without their English suffixes. In scripts without spaces it
// returns pairs of adjacent letters instead.
func queryTerms(query string) (terms []string) {
	add := func(term string) {
		if len(terms) < maxTerms && !slices.Contains(terms, term) {
			terms = append(terms, term)
		}
	}
	words := strings.FieldsFunc(fold(query), func(r rune) bool { return !isWordRune(r) })
	isStopWord := func(word string) bool { return strings.Contains(stopWords, " "+word+" ") }
	if keywords := slices.DeleteFunc(slices.Clone(words), isStopWord); len(keywords) > 0 {
		words = keywords
	}
	for _, word := range words {
		if letters := []rune(word); len(letters) > 2 && slices.ContainsFunc(letters, isUnspacedScript) {
			for i := range len(letters) - 1 {
				add(string(letters[i : i+2]))
			}
			continue
		}
		for _, ending := range []string{"ing", "ies", "ed", "es", "s"} {
			if stem, ok := strings.CutSuffix(word, ending); ok && (len(stem) > 3 || len(stem) == 3 && ending == "s") {
				word = stem
				break
			}
		}
		add(word)
	}
	return terms
}

// indexWordPrefix returns the index of the first word in a folded text that starts with term, or
// -1.
func indexWordPrefix(text, term string) int {
	for from := 0; ; from++ {
		i := strings.Index(text[from:], term)
		if i < 0 {
			return -1
		}
		from += i
		before, _ := utf8.DecodeLastRuneInString(text[:from])
		if !isWordRune(before) || isUnspacedScript(before) || strings.ContainsFunc(term, isUnspacedScript) {
			return from
		}
	}
}

// hit is a passage that holds some of the terms.
type hit struct {
	source, text string
	order        int
	score        float64
}

// ranking selects the best passages, which must be added newest first. Rare terms score higher, but
// rarity is known only at the end, so it keeps the first maxHits passages for each combination of
// terms.
type ranking struct {
	terms       []string
	passages    int
	termCounts  [maxTerms]int // how many passages hold each term
	hitsByTerms map[uint][]hit
}

func newRanking(terms []string) *ranking {
	return &ranking{terms: terms, hitsByTerms: map[uint][]hit{}}
}

func (r *ranking) add(text string, source func() string) {
	r.passages++
	folded := fold(text)
	set := uint(0)
	for i, term := range r.terms {
		if indexWordPrefix(folded, term) >= 0 {
			set |= 1 << i
			r.termCounts[i]++
		}
	}
	if set != 0 && len(r.hitsByTerms[set]) < maxHits {
		r.hitsByTerms[set] = append(r.hitsByTerms[set], hit{source: source(), text: text, order: r.passages})
	}
}

func (r *ranking) weight(term int) float64 {
	return math.Log(1 + float64(r.passages)/float64(r.termCounts[term]))
}

// best returns up to maxHits passages, best first. It drops those that score under a quarter of the
// first.
func (r *ranking) best() (hits []hit) {
	for set, some := range r.hitsByTerms {
		for _, h := range some {
			for i := range r.terms {
				if set&(1<<i) != 0 {
					h.score += r.weight(i)
				}
			}
			hits = append(hits, h)
		}
	}
	slices.SortFunc(hits, func(a, b hit) int { return cmp.Or(cmp.Compare(b.score, a.score), a.order-b.order) })
	hits = hits[:min(len(hits), maxHits)]
	for len(hits) > 0 && hits[len(hits)-1].score < hits[0].score/4 {
		hits = hits[:len(hits)-1]
	}
	return hits
}

// excerpt returns the part of a long text that is around its rarest term.
func (r *ranking) excerpt(text string) string {
	text = strings.Join(strings.Fields(text), " ")
	if len(text) <= excerptBytes {
		return text
	}
	folded := fold(text)
	at := 0
	rarest := 0.0
	for i, term := range r.terms {
		if found := indexWordPrefix(folded, term); found >= 0 && r.weight(i) > rarest {
			at, rarest = found, r.weight(i)
		}
	}
	// Folding changes byte offsets, so walk the words to find the same position in the original
	// text.
	start := 0
	for word := range strings.SplitAfterSeq(text, " ") {
		n := len(fold(word))
		if n > at {
			start += at * len(word) / n
			break
		}
		start += len(word)
		at -= n
	}
	start -= excerptBytes / 3
	if start > 0 {
		text = "…" + run.Tail(text, len(text)-start)
	}
	return run.Clip(text, excerptBytes)
}
