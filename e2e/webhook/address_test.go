package webhook

import (
	"os"
	"strings"
	"testing"

	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// These URLs are only saved, which sends nothing. No task is made for them.
func TestSavingAURL(t *testing.T) {
	loose := start(t, "")
	strict := &fixture{reinstest.New(t, "").Start(), t}
	const announcement = "webhooks.allow_private is on"
	expect.Contains(t, loose.Log(), announcement)
	expect.Equal(t, "announced by default", strings.Contains(strict.Log(), announcement), false)

	hosts := func(words string) []string {
		return strings.Fields("https://" + strings.Join(strings.Fields(words), " https://"))
	}
	strictAgent, looseAgent := strict.pullAgent("a"), loose.pullAgent("a")
	for _, c := range []struct {
		urls          []string
		strict, loose int
		says          string
	}{
		{[]string{"https://agent.example/hook?x=1", " https://agent.example:8443 "}, 200, 200, ""},
		{[]string{"http://agent.example"}, 400, 200, "Webhook URL must start with https://"},
		{hosts("localhost a.localhost 127.0.0.2 [::1] 10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 198.18.0.1 [fc00::1] [::ffff:10.0.0.1]"), 400, 200, "webhooks.allow_private"},
		{hosts("0.0.0.0 [::2] 169.254.1.1 [fe80::1] 192.0.0.1 224.0.0.1 [ff02::1] 100.100.100.200 168.63.129.16 [fd00:ec2::254] [64:ff9b::a9fe:101] [2002:a9fe:101::]"), 400, 400, "never allowed"},
		{hosts("/path me@agent.example agent.example/#top [fc00::1%25eth0] 2130706433 0x7f.1 agent.example/" + strings.Repeat("x", 2048)), 400, 400, "address refused"},
		{[]string{"", "ftp://agent.example", "HTTPS://agent.example"}, 400, 400, "must start with https://"},
	} {
		for _, url := range c.urls {
			patch := object(`"runtime":"webhook","webhook_url":` + quote(url))
			answer := strictAgent.api("PATCH", "", patch)
			expect.Equal(t, url, answer.status, c.strict)
			expect.Contains(t, answer.Get("error.message").Str, c.says)
			expect.Equal(t, url+" with the switch", looseAgent.api("PATCH", "", patch).status, c.loose)
		}
	}
	strictAgent.api("GET", "", "").want(t, 200, "webhook_url", "https://agent.example:8443")
}

func (g *fixture) restartWith(old, replacement string) {
	g.Stop()
	expect.Must(0, os.WriteFile(g.ConfigFile, []byte(strings.Replace(string(expect.Must(os.ReadFile(g.ConfigFile))), old, replacement, 1)), 0o600))
	g.Start()
}

func TestASavedURLIsCheckedAgainstTheCurrentRule(t *testing.T) {
	a := start(t, quickRetries).pushAgent("a", statuses(202))
	a.restartWith("allow_private: true", "allow_private: false")
	a.waitForEnd(a.submit("x"), "status", "failed", "error", "~must start with https://", "attempts.#", 1, "credit", nil)
	expect.Equal(t, "posts", len(a.posts), 0)
}
