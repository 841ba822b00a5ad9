package upgrade

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// longDurations has the rows that the release of format 1 stores for durations of 2400000h. That
// release cannot read them again.
const longDurations = `
INSERT INTO agents (id, settings, created_at) VALUES ('patient', '{"runtime":"echo","budget":{"timeout":"100000d"},"heartbeat":{"every":"100000d"}}', 1798600000000);
INSERT INTO schedules (id, agent, maker, heartbeat, created_at, next_at, fired_at, open_run, body)
VALUES ('slow', 'echo', '', 0, 1798600000000, 4102444800000, 0, '',
'{"agent":"echo","name":"hi","at":"2100-01-01T00:00:00Z","timezone":"UTC","message":"hi","timeout":"100000d",' ||
'"created_at":"2026-12-30T03:29:42.766Z","updated_at":"2026-12-30T03:29:42.766Z","course":{"next_at":"2100-01-01T00:00:00Z"}}')`

func TestDurationsThatAReleaseCouldNotReadBackWork(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db store.Options) {
		g, _ := install(t, "testdata/format1", db)
		db.File = filepath.Join(g.DataDir, "reins.db")
		direct := storetest.SQL(t, db)
		expect.Must(direct.Exec(longDurations))
		expect.OK(t, direct.Close())
		g.Start()

		_, agents := g.HTTP("GET", "/api/agents", "")
		expect.Equal(t, "the agent's timeout", gjson.Get(agents, `agents.#(id=="patient").budget.timeout`).Str, "100000d")
		var schedules string
		reinstest.Until(t, "the agent's heartbeat is scheduled", func() bool {
			_, schedules = g.HTTP("GET", "/api/cron", "")
			return gjson.Get(schedules, `schedules.#(id=="heartbeat-patient").every`).Str == "100000d"
		})
		expect.Equal(t, "the schedule's timeout", gjson.Get(schedules, `schedules.#(id=="slow").timeout`).Str, "100000d")

		expect.Equal(t, "the agent's answer", g.Run(client.RunRequest{Agent: "patient", Message: "hello"}).Output, "Echo: hello")
		_, fired := g.HTTP("POST", "/api/cron/slow/run", "")
		expect.Equal(t, "the firing", expect.Must(g.Client.Wait(t.Context(), gjson.Get(fired, "id").Str)).State, client.Succeeded)

		for _, path := range []string{"/api/cron/slow", "/api/agents/patient"} {
			status, body := g.HTTP("DELETE", path, "")
			expect.Equal(t, "deleting "+path+": "+body, status, http.StatusNoContent)
			status, _ = g.HTTP("GET", path, "")
			expect.Equal(t, path+" afterwards", status, http.StatusNotFound)
		}
	})
}
