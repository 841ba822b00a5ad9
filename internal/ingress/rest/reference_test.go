package rest

import (
	"strings"
	"testing"

	"reins/internal/testkit/expect"
)

func TestTheManualHasEveryRoute(t *testing.T) {
	text := expect.Row("route", "needs", "does") + expect.Row("---", "---", "---")
	for _, r := range new(API).routes() {
		var takes []string
		for _, p := range r.params {
			takes = append(takes, "`"+p.name+"`")
		}
		does := strings.ReplaceAll(r.summary, "docs/webhooks.md", "[Webhooks](webhooks.md)")
		if len(takes) > 0 {
			does += " Takes " + strings.Join(takes, ", ") + "."
		}
		text += expect.Row("`"+r.pattern+"`", string(r.scope), does)
	}
	expect.Section(t, "../../../docs/api.md", "Routes", text)
}
