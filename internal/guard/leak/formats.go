package leak

import (
	"strings"
	"sync"
)

// charClass is a bit set of character classes.
type charClass uint8

const (
	digit charClass = 1 << iota
	upper
	hexLetter // a to f
	nonHexLetter
	dash      // - and _
	plusSlash // + and /
	separator // what stands between a name and its value

	hex       = digit | hexLetter
	alnum     = hex | nonHexLetter | upper
	base64Std = alnum | plusSlash
	base64URL = alnum | dash
)

var classes = func() (table [256]charClass) {
	for class, members := range map[charClass]string{
		digit:        "0123456789",
		upper:        "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
		hexLetter:    "abcdef",
		nonHexLetter: "ghijklmnopqrstuvwxyz",
		dash:         "-_",
		plusSlash:    "+/",
		separator:    " \t=:\"'\\",
	} {
		for _, c := range []byte(members) {
			table[c] = class
		}
	}
	return table
}()

func (set charClass) has(c byte) bool { return classes[c]&set != 0 }

// prefixRole says how a prefix relates to the key that follows it.
type prefixRole uint8

const (
	keyStart  prefixRole = iota // the prefix is the first part of the key
	keyName                     // the prefix and some separators come before the key
	pemHeader                   // see pem
	pemFooter
	urlStart // see authority
)

// format is a well-known key format: a prefix, then at least length bytes of the body class. A
// finding extends for as long as bytes of that class follow, because vendors lengthen their keys
// without notice.
type format struct {
	kind        Kind
	prefixes    []string
	role        prefixRole
	body        charClass
	length      int
	mustInclude charClass // if set, one of the first length bytes must be in this class, which rules out most identifiers
	afterDigit  bool      // the prefix counts only after a digit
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
	{kind: "aws_access_key", prefixes: words("ASIA"), body: upper | digit, length: 16, mustInclude: digit},
	{
		kind: "aws_secret_key", prefixes: words("aws_secret_access_key AWS_SECRET_ACCESS_KEY SecretAccessKey secretAccessKey"),
		role: keyName, body: base64Std, length: 40, mustInclude: digit | plusSlash,
	},
	{kind: "google_key", prefixes: words("AIza"), body: base64URL, length: 35},
	{kind: "google_key", prefixes: words("GOCSPX-"), body: base64URL, length: 28},
	{kind: "github_token", prefixes: words("ghp_ gho_ ghu_ ghs_ ghr_"), body: alnum, length: 36},
	{kind: "github_token", prefixes: words("github_pat_"), body: base64URL, length: 60},
	{kind: "gitlab_token", prefixes: words("glpat- glrt- gldt- glptt-"), body: base64URL, length: 20},
	{kind: "slack_token", prefixes: words("xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xapp-"), body: base64URL, length: 20, mustInclude: digit},
	{kind: "stripe_key", prefixes: words("sk_live_ sk_test_ rk_live_ rk_test_"), body: alnum, length: 24},
	{kind: "npm_token", prefixes: words("npm_"), body: alnum, length: 36},
	{kind: "pypi_token", prefixes: words("pypi-AgE"), body: base64URL, length: 50},
	{kind: "telegram_token", prefixes: words(":AA"), body: base64URL, length: 32, afterDigit: true}, // follows the bot's public id
	{kind: "reins_token", prefixes: words("reins_"), body: hex, length: 64},
	{kind: "webhook_secret", prefixes: words("whsec_"), body: base64Std, length: 32},
	{kind: privateKey, prefixes: pemLines("BEGIN"), role: pemHeader},
	{kind: privateKey, prefixes: pemLines("END"), role: pemFooter},
	{kind: urlPassword, prefixes: words(`:// :\/\/ %3A%2F%2F %3a%2f%2f`), role: urlStart},
}

func words(list string) []string { return strings.Fields(list) }

func pemLines(edge string) []string {
	lines := []string{"-----" + edge + " PGP PRIVATE KEY BLOCK-----"}
	for _, algorithm := range []string{"", "RSA ", "DSA ", "EC ", "OPENSSH ", "ENCRYPTED "} {
		lines = append(lines, "-----"+edge+" "+algorithm+"PRIVATE KEY-----")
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
