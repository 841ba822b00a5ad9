package channel

import (
	"fmt"
	"testing"

	"reins/client"
	"reins/internal/testkit/expect"
)

func TestChoicesOverRESTAndRPC(t *testing.T) {
	g := startAsking(t, "1h")
	g.say("touch", "touched.txt")
	a := g.approvals("pending")[0]
	expect.Equal(t, "the choices", fmt.Sprint(a.Choices, a.Grantable), "[once run always] true")
	for want, d := range map[string]client.Decision{"scope must be": {Scope: "week"}, "disagree": {Scope: "once", Always: true}} {
		d.Decision = "approved"
		_, err := g.Client.Decide(t.Context(), a.ID, d)
		expect.Contains(t, fmt.Sprint(err), want)
	}
	conn := g.Dial("")
	expect.Contains(t, conn.Call("exec.approval.list", "{}").Get("payload.0.request.warningText").Str, a.Reason, a.Covers)
	conn.Call("exec.approval.resolve", fmt.Sprintf(`{"id":%q,"decision":"allow-once"}`, a.ID))
	expect.Equal(t, "the scope", g.approvals("approved")[0].Scope, "once")

	g.say("touch", "touched.txt")
	expect.Contains(t, g.cli("approvals", "approve", "--scope", "run", g.approvals("pending")[0].ID), "approved for this run", a.Reason)
}

func TestASchedulesHosts(t *testing.T) {
	g := startHub(t, "")
	g.cli("cron", "add", "--every", "1h", "--host", "A.com", "--host", "*.b.org:8443", "news")
	id := expect.Must(g.Client.Schedules(t.Context(), "", client.Page{})).Schedules[0].ID
	expect.Contains(t, g.cli("cron", "edit", id, "--name", "News"), "a.com, *.b.org:8443")
	_, stderr, _ := g.CLI("cron", "edit", id, "--host", "*")
	expect.Contains(t, stderr, "anybody's host")

	token := expect.Must(g.Client.CreateToken(t.Context(), client.TokenRequest{Name: "runner", Scopes: []string{"read", "run"}}))
	limited := client.New(g.URL, token.Secret)
	for _, patch := range []string{`{"hosts":["c.com"]}`, `{"message":"other"}`, `{"agent":"shell"}`} {
		_, err := limited.UpdateSchedule(t.Context(), id, []byte(patch))
		expect.Contains(t, fmt.Sprint(err), "admin")
	}
	expect.Lacks(t, g.cli("cron", "edit", id, "--host", ""), "a.com")
}
