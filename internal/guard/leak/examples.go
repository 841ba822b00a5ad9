package leak

import (
	"bytes"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// exampleBodies are the keys that vendors print in their documentation, without their prefixes.
var exampleBodies = []string{
	"16C7e42F292c6912E7710c838347Ae178B4a", // GitHub, access tokens
	"1B4a2e77838347a7E420ce178F2E7c6912E1", // GitHub, the start of a refresh token
	"SyDaGmWKa4JsXZ-HjGw7ISLn_3namBGewQe",  // Google Cloud
	"4eC39HqLyjWDarjtT1zdp7dc",             // Stripe
	"BQokikJOvBiI2HlWgH4olfQ2",             // Stripe
	"MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",     // Svix
	"HdqTcvCH1vGWJxfSeofSAs0K5PALDsaw",     // Telegram
}

// isExampleKey reports whether the bytes after a key's prefix are a vendor's example or a filler.
// AWS writes EXAMPLE in all of its examples. A quarter of a filler may be other text, such as the
// api03 in sk-ant-api03-xxxx. Fewer than one real key in a billion passes by chance.
func isExampleKey(body []byte) bool {
	other := 0
	for _, c := range body {
		if strings.IndexByte("xX0-_", c) < 0 {
			other++
		}
	}
	return other <= len(body)/4 || bytes.Contains(body, []byte("EXAMPLE")) || slices.Contains(exampleBodies, string(body))
}

// placeholder matches what people and programs write in a URL instead of a password.
var placeholder = sync.OnceValue(func() *regexp.Regexp {
	const word = `your|my|the|some|db|database|user|api|access|auth|example|sample|dummy|fake|test|here|` +
		`pass|password|passwd|pwd|pw|secret|token|key|change|changeme|me|redacted|masked|hidden|placeholder`
	return regexp.MustCompile(`^(?:` + strings.Join([]string{
		`.{0,2}`,
		`reins-secret-.*`,
		`.*\$[{(].*|.*\{\{.*|#?\{.*\}|<.*>|\[.*\]`,    // templates
		`\$[A-Z0-9_]+|\$[A-Za-z_:]+|%[A-Za-z_]+%`,     // variables
		`%\(\w+\)s|%\d\$s`,                            // format verbs of more than two characters
		`[xX0*.…•_-]+|[a-z_-]+[xX]{8,}|x-oauth-basic`, // fillers
		`(?i:(?:[-_.]*(?:` + word + `))+[-_.]*)`,
	}, "|") + `)$`)
})

// isPlaceholder reports whether a URL's password is no secret, as written or percent-decoded.
func isPlaceholder(user, password string) bool {
	if password == user || placeholder().MatchString(password) {
		return true
	}
	decoded, err := url.PathUnescape(password)
	return err == nil && decoded != password && isPlaceholder(user, decoded)
}
