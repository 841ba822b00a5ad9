package policy

import (
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// matchStars matches s against a pattern in which * stands for any text.
func matchStars(pattern, s string) bool {
	first, pattern, hasStar := strings.Cut(pattern, "*")
	s, ok := strings.CutPrefix(s, first)
	if !hasStar {
		return ok && s == ""
	}
	for ok {
		piece, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(s, piece)
		}
		pattern = rest
		_, s, ok = strings.Cut(s, piece)
	}
	return false
}

// fold normalises case and Unicode composition, which some file systems ignore in names.
func fold(s string) string { return strings.ToLower(strings.ToUpper(norm.NFC.String(s))) }

// matchSequence matches n items against a pattern in which the part gap matches any number of
// items. fits reports whether an item matches any other part. An item for which elastic is true may
// match any number of parts.
func matchSequence(pattern []string, gap string, n int, fits func(part, item int) bool, elastic func(item int) bool) bool {
	// reached[p] says that the items so far can match pattern[:p].
	reached := make([]bool, len(pattern)+1)
	reached[0] = true
	for item := 0; ; item++ {
		stretches := item < n && elastic(item)
		for p, part := range pattern {
			reached[p+1] = reached[p+1] || reached[p] && (part == gap || stretches)
		}
		if item == n || !slices.Contains(reached, true) {
			return reached[len(pattern)]
		}
		for p := len(pattern); p >= 0 && !stretches; p-- {
			stays := reached[p] && p < len(pattern) && pattern[p] == gap
			reached[p] = stays || p > 0 && reached[p-1] && fits(p-1, item)
		}
	}
}

func neverElastic(int) bool { return false }

func pathMatchLevel(pattern, file string) matchLevel {
	switch {
	case pattern == "":
		return exactMatch
	case file == "":
		return noMatch
	case matchPath(pattern, file):
		return exactMatch
	case matchPath(fold(pattern), fold(file)):
		return broadMatch
	}
	return noMatch
}

func matchPath(pattern, file string) bool {
	parts, names := strings.Split(pattern, "/"), strings.Split(path.Clean(file), "/")
	return matchSequence(parts, "**", len(names), func(part, name int) bool {
		ok, _ := path.Match(parts[part], names[name]) // Check has refused a bad pattern
		return ok
	}, neverElastic)
}

func hostMatchLevel(pattern, host string) matchLevel {
	switch {
	case pattern == "":
		return exactMatch
	case host == "":
		return noMatch
	case !isASCII(host): // an HTTP client maps a non-ASCII host to a different name
		return possibleMatch
	case matchStars(normalizeHost(pattern), normalizeHost(host)):
		return exactMatch
	}
	return noMatch
}

func normalizeHost(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	if addr, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return addr.Unmap().String()
	}
	return strings.ToLower(strings.TrimRight(host, "."))
}

func commandMatchLevel(pattern string, words []word) matchLevel {
	parts := strings.Fields(pattern)
	switch {
	case pattern == "" || matchLiterally(parts, words):
		return exactMatch
	case len(words) == 0:
		return noMatch
	case matchBroadly(parts, words, false):
		return broadMatch
	case matchBroadly(parts, words, true) || matchBroadly(parts, skipOptions(words, parts), true):
		return possibleMatch
	}
	return noMatch
}

// matchLiterally matches a command word for word, as it is written.
func matchLiterally(parts []string, words []word) bool {
	if last := len(parts) - 1; last >= 0 && parts[last] == "*" && len(words) >= last {
		parts, words = parts[:last], words[:last]
	}
	return slices.EqualFunc(parts, words, func(part string, w word) bool {
		// "scripts/*" must not match "scripts/../x".
		return w.known && (part == w.text || matchStars(part, w.text) && !strings.Contains("/"+w.text+"/", "/../"))
	})
}

// matchBroadly matches a command regardless of letter case and of the path to its program. With
// assumeUnknown, an unknown word is assumed to expand to whatever words would match.
func matchBroadly(parts []string, words []word, assumeUnknown bool) bool {
	return matchSequence(parts, "*", len(words), func(p, i int) bool {
		if !words[i].known {
			return assumeUnknown && strings.Contains(parts[p], "=")
		}
		part, text := path.Clean(fold(parts[p])), path.Clean(words[i].folded)
		isProgram := i == 0 && !words[i].assigns
		return matchStars(part, text) || isProgram && (matchStars(part, path.Base(text)) || path.Base(part) == path.Base(text))
	}, func(i int) bool { return assumeUnknown && !words[i].known && !words[i].assigns })
}

// skipOptions drops the options before a pattern's subcommand, so that "git -C app push" can match
// "git push *".
func skipOptions(words []word, parts []string) []word {
	if len(parts) < 2 {
		return words
	}
	for i := 1; i < len(words) && (words[i].isOption() || words[i-1].isOption()); i++ {
		next := i + 1
		if next < len(words) && (!words[next].known || matchStars(parts[1], words[next].text)) {
			return slices.Concat(words[:1], words[next:])
		}
	}
	return words
}

func targetMatchLevel(pattern, target string) matchLevel {
	if pattern == "" || matchStars(pattern, target) {
		return exactMatch
	}
	return noMatch
}
