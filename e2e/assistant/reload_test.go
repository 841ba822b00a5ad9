package assistant

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"reins/client"
	"reins/internal/ingress/channel/channeltest"
	"reins/internal/ingress/channel/telegram/telegramtest"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestSIGHUPReloadsAGoodConfigAndKeepsTheOldForABadOne(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	first := modeltest.New(t, scriptedModel(gate))
	second := modeltest.New(t, modeltest.Say("second"))
	chat := telegramtest.New(t)
	cast := chat.Fixture()
	before := reinstest.ModelConfig("anthropic", first.URL) + "agents: {old: {runtime: echo}}"
	g := reinstest.New(t, before).Start()
	original, err := os.ReadFile(g.ConfigFile)
	expect.OK(t, err)
	reload := func(yaml string) (logged string) {
		t.Helper()
		from := len(g.Log())
		expect.OK(t, os.WriteFile(g.ConfigFile, []byte(strings.Replace(string(original), before, yaml, 1)), 0o600), g.Process().Signal(syscall.SIGHUP))
		reinstest.Until(t, "the gateway says what came of it", func() bool { return strings.Contains(g.Log()[from:], "reloaded") })
		return g.Log()[from:]
	}
	rpc := g.Dial("")
	underWay := rpc.Send("agent", `{"message":"hold","idempotencyKey":"k"}`)
	reinstest.Until(t, "the model is asked", func() bool { return len(first.Requests()) == 1 })

	const newKey = "a-key-that-came-with-the-reload"
	models := strings.Replace(reinstest.ModelConfig("openai", second.URL), reinstest.ProviderKey, newKey, 1)
	channel := func(keys string) string {
		return fmt.Sprintf("\nchannels: {telegram: {%s, owner: %q, %s}}", chat.Settings(), cast.Owner, keys)
	}
	for yaml, cause := range map[string]string{
		models + "agents: [":                    "not valid YAML",
		models + "agents: {new: {model: gone}}": "reins.yaml:8: agents.new.model",
		models + channel("agent: old"):          "channels.telegram.agent",
	} {
		expect.Contains(t, reload(yaml), "the old one stays", cause)
		expect.Equal(t, "the old model", g.Run(client.RunRequest{Message: "hi"}).Output, "re hi")
		expect.Equal(t, "the old agent", g.Run(client.RunRequest{Agent: "old", Message: "hi"}).Output, "Echo: hi")
	}

	good := models + "agents: {new: {model: test, check: fine}}\nchecks: {fine: [\"true\"]}"
	expect.Contains(t, reload(good+"\nlimits: {queued_runs: 9}"+channel("agent: new")), "wait for the next start", "keys=limits")
	expect.Equal(t, "the new model", g.Run(client.RunRequest{Message: "is it " + newKey}).Output, "second")
	expect.Lacks(t, second.Requests()[0].Body, newKey)
	status, _ := g.HTTP("GET", "/api/agents/old", "")
	expect.Equal(t, "the old agent", status, 404)

	expect.Lacks(t, reload(good+channel(fmt.Sprintf("agent: new, allow_from: [%q]", cast.Guest))), "next start")
	chat.Deliver(channeltest.Incoming{ID: 1, From: cast.Guest, Text: "may I"})
	reinstest.Until(t, "the guest is answered", func() bool { return strings.Contains(fmt.Sprint(chat.Sent(cast.Guest)), "second") })

	close(gate)
	expect.Contains(t, rpc.Final(underWay).Raw, "held")
	g.Stop()
}

func TestAScheduleStopsWhenItsCreatorLosesAccess(t *testing.T) {
	t.Parallel()
	chat := telegramtest.New(t)
	model := modeltest.New(t, scriptedModel(nil))
	guest := chat.Fixture().Guest
	listed := fmt.Sprintf("allow_from: [%q], ", guest)
	g := reinstest.New(t, reinstest.ModelConfig("anthropic", model.URL)+
		fmt.Sprintf("channels: {telegram: {%s, %sbindings: [{person: %q, tools: true}]}}", chat.Settings(), listed, guest)).Start()
	chat.Deliver(channeltest.Incoming{ID: 1, From: guest, Text: `schedule {"action":"add","at":"1h","message":"stretch"}`})
	var made []client.Schedule
	reinstest.Until(t, "the schedule is made", func() bool {
		list, _ := g.Client.Schedules(t.Context(), "", client.Page{})
		made = list.Schedules
		return len(made) == 1
	})
	_, stderr, exit := g.CLI("cron", "run", made[0].ID)
	expect.Equal(t, stderr, exit, 0)

	yaml, err := os.ReadFile(g.ConfigFile)
	expect.OK(t, err, os.WriteFile(g.ConfigFile, []byte(strings.Replace(string(yaml), listed, "", 1)), 0o600), g.Process().Signal(syscall.SIGHUP))
	reinstest.Until(t, "it has reloaded", func() bool { return strings.Contains(g.Log(), "reloaded") })
	_, stderr, _ = g.CLI("cron", "run", made[0].ID)
	expect.Contains(t, stderr, "taken off a list")
}
