package leak

import (
	"strings"
	"sync"
)

// charClass is a bit set of character classes.
type class uint8

const (
	digit class = 1 << iota
	upper
	hexLetter // a to f
	laterLetter
	dash      // - and _
	plusSlash // + and /
	separator // what stands between a name and its value

	hex       = digit | hexLetter
	alnum     = hex | laterLetter | upper
	base64Std = alnum | plusSlash
	base64URL = alnum | dash
)

var classes = func() (table [256]class) {
	for class, members := range map[class]string{
		digit:       "0123456789",
		upper:       "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
		hexLetter:   "abcdef",
		laterLetter: "ghijklmnopqrstuvwxyz",
		dash:        "-_",
		plusSlash:   "+/",
		separator:   " \t=:\"'\\",
	} {
		for _, c := range []byte(members) {
			table[c] = class
		}
	}
	return table
}()

func (set class) has(c byte) bool { return classes[c]&set != 0 }

// prefixRole says how a prefix relates to the key that follows it.
type role uint8

const (
	keyStart  role = iota // the prefix is the first part of the key
	keyName               // the prefix and some separators come before the key
	pemHeader             // see pem
	pemFooter
)

// format is a well-known key format: a prefix, then at least length bytes of the body class. A
// finding extends for as long as bytes of that class follow, because vendors lengthen their keys
// without notice.
type format struct {
	kind     Kind
	prefixes []string
	role     role
	body     class
	length   int
	needs    class // if set, one of the first length bytes must be in this class, which rules out most identifiers
}

var formats = []format{
	{kind: "anthropic_key", prefixes: words("sk-ant-"), body: base64URL, length: 24},
	{kind: "openai_key", prefixes: words("sk-proj- sk-svcacct- sk-admin-"), body: base64URL, length: 32},
	{kind: "openai_key", prefixes: words("sk-"), body: alnum, length: 32},
	{kind: "openrouter_key", prefixes: words("sk-or-v1-"), body: hex, length: 64},
	{kind: "groq_key", prefixes: words("gsk_"), body: alnum, length: 48},
	{kind: "xai_key", prefixes: words("xai-"), body: alnum, length: 64},
	{kind: "huggingface_token", prefixes: words("hf_"), body: alnum, length: 34},
	{kind: "aws_access_key", prefixes: words("AKIA"), body: upper | digit, length: 16},
	{kind: "aws_access_key", prefixes: words("ASIA"), body: upper | digit, length: 16, needs: digit},
	{
		kind: "aws_secret_key", prefixes: words("aws_secret_access_key AWS_SECRET_ACCESS_KEY SecretAccessKey secretAccessKey"),
		role: keyName, body: base64Std, length: 40, needs: digit | plusSlash,
	},
	{kind: "google_key", prefixes: words("AIza"), body: base64URL, length: 35},
	{kind: "google_key", prefixes: words("GOCSPX-"), body: base64URL, length: 28},
	{kind: "github_token", prefixes: words("ghp_ gho_ ghu_ ghs_ ghr_"), body: alnum, length: 36},
	{kind: "github_token", prefixes: words("github_pat_"), body: base64URL, length: 60},
	{kind: "gitlab_token", prefixes: words("glpat- glrt- gldt- glptt-"), body: base64URL, length: 20},
	{kind: "slack_token", prefixes: words("xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xapp-"), body: base64URL, length: 20, needs: digit},
	{kind: "stripe_key", prefixes: words("sk_live_ sk_test_ rk_live_ rk_test_"), body: alnum, length: 24},
	{kind: "npm_token", prefixes: words("npm_"), body: alnum, length: 36},
	{kind: "pypi_token", prefixes: words("pypi-AgE"), body: base64URL, length: 50},
	{kind: "telegram_token", prefixes: words(":AA"), body: base64URL, length: 32}, // after the bot's id, which is public
	{kind: "reins_token", prefixes: words("reins_"), body: hex, length: 64},
	{kind: "webhook_secret", prefixes: words("whsec_"), body: base64Std, length: 32},
	{kind: privateKey, prefixes: pemLines("BEGIN"), role: pemHeader},
	{kind: privateKey, prefixes: pemLines("END"), role: pemFooter},
}

func words(list string) []string { return strings.Fields(list) }

func pemLines(edge string) []string {
	lines := []string{"-----" + edge + " PGP PRIVATE KEY BLOCK-----"}
	for _, sort := range []string{"", "RSA ", "DSA ", "EC ", "OPENSSH ", "ENCRYPTED "} {
		lines = append(lines, "-----"+edge+" "+sort+"PRIVATE KEY-----")
	}
	return lines
}

// prefixes returns the trie of all formats' prefixes, which every Scanner shares.
var prefixes = sync.OnceValue(func() *trie {
	t := newTrie()
	for i, f := range formats {
		for _, prefix := range f.prefixes {
			t.add(prefix, i+1)
		}
	}
	return t
})
