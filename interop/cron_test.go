package interop

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"reins/internal/testkit/expect"
	"reins/interop/peer"
)

func TestCronCommand(t *testing.T) {
	eachCLI(t, func(t *testing.T, p *peer.Peer, g *gateway) {
		cron := func(args ...string) string {
			t.Helper()
			return output(t, p.Command(bounded(t), append([]string{"cron"}, args...)...))
		}
		added := cron("add", "--name", "briefing", "--cron", "0 9 1 1 *", "--tz", "Asia/Tokyo", "--session", "isolated", "--message", "unedited")
		id := gjson.Get(added, "id").Str
		cron("add", "--name", "reminder", "--at", "2099-01-01T00:00:00Z", "--session", "main", "--system-event", "stretch")
		expect.Contains(t, cron("list"), id, "briefing", "cron 0 9 1 1 * @ Asia/Tokyo", "reminder", "at 2099-01-01")

		cron("edit", id, "--message", greet, "--every", "12h")
		s, err := g.Client.Schedule(t.Context(), id)
		expect.OK(t, err)
		expect.Equal(t, "the edited job", s.When+": "+s.Message, "every 12h: "+greet)

		if strings.HasSuffix(t.Name(), "clawdbot") {
			cron("run", id, "--force")
		} else {
			cron("run", id, "--wait")
			expect.Contains(t, cron("show", "briefing"), id)
		}
		expect.Equal(t, "the firing", gjson.Get(cron("runs", "--id", id), "entries.0.status").Str, "ok")
		expect.Equal(t, "removed", gjson.Get(cron("rm", id), "removed").Bool(), true)
		expect.Equal(t, "jobs left", gjson.Get(cron("status", "--json"), "jobs").Int(), 1)
	})
}
