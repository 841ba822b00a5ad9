package jobframe

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
	"reins/internal/testkit/expect"
)

func TestResultKeepsOnlyValuesWithinTheirLimits(t *testing.T) {
	letters := func(n int) string { return strings.Repeat("a", n) }
	for field, values := range map[string]map[string]bool{
		"branch":     {letters(200): true, letters(201): false, "-a": false, "a\n": false},
		"commitSha":  {letters(6): false, letters(7): true, letters(64): true, letters(65): false},
		"diffSha256": {letters(63): false, letters(64): true, letters(65): false},
		"prUrl": {
			"https://" + letters(253) + "/" + letters(256): true, "https://" + letters(254) + "/a": false, "https://a/" + letters(257): false,
			"https://a/": false, "http://a/b": false, "a/b": false, "https://a/b?c": false, "https://a/%zz": false,
		},
	} {
		for value, kept := range values {
			result := ParseResult(gjson.ParseBytes(run.JSON(map[string]string{field: value})))
			expect.Equal(t, fmt.Sprintf("%s %q is kept", field, value), gjson.GetBytes(run.JSON(result), field).Str == value, kept)
		}
	}
}
