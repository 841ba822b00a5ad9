package hardship

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/ingress/channel/telegram/telegramtest"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestARowThatCannotBeDecodedFailsAlone(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db store.Options) {
		t.Parallel()
		model := modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
			if r.Last().Text() == "hold" {
				return modeltest.Turn{Hold: make(chan struct{})}
			}
			return modeltest.Turn{Text: "ok"}
		})
		chat := telegramtest.New(t)
		g := reinstest.New(t, reinstest.ModelConfig("anthropic", model.URL)+
			fmt.Sprintf("database: %q\nchannels:\n  telegram: {%s, owner: %q}", db.URL, chat.Settings(), chat.Fixture().Owner)).Start()
		call := func(status int, method, path, body string) gjson.Result {
			t.Helper()
			got, answer := g.HTTP(method, path, body)
			expect.Equal(t, method+" "+path+": "+answer, got, status)
			return gjson.Parse(answer)
		}
		ended := g.Run(client.RunRequest{SessionKey: "talk", Message: "first"})
		g.Run(client.RunRequest{SessionKey: "broken", Message: "first"})
		active := expect.Must(g.Client.Submit(t.Context(), client.RunRequest{SessionKey: "s", Message: "hold"}))
		behind := expect.Must(g.Client.Submit(t.Context(), client.RunRequest{SessionKey: "s", Message: "behind"}))
		call(http.StatusCreated, "POST", "/api/agents", `{"id":"bad","runtime":"echo"}`)
		schedule := call(http.StatusCreated, "POST", "/api/cron", `{"name":"bad","every":"1h","message":"x"}`).Get("id").Str
		reinstest.Until(t, "the model is asked", func() bool { return len(model.Requests()) == 3 })
		g.Kill()

		db.File = filepath.Join(g.DataDir, "reins.db")
		behindItsBack := storetest.SQL(t, db)
		for _, damage := range []string{
			`UPDATE runs SET input = '{"message":7}' WHERE id = '` + active.ID + `'`,
			`UPDATE runs SET outcome = '{', usage = '[]' WHERE id = '` + ended.ID + `'`,
			`UPDATE messages SET body = 'junk' WHERE run_id = '` + ended.ID + `'`,
			`UPDATE sessions SET settings = '7' WHERE key = 'agent:main:broken'`,
			`UPDATE agents SET settings = '{"budget":"none"}' WHERE id = 'bad'`,
			`UPDATE schedules SET body = '[', next_at = 1`,
			`INSERT INTO outbox (id, run_id, channel, recipient, state, created_at, due_at, contents, transit)
				VALUES ('bad', '', 'telegram', '` + chat.Fixture().Owner + `', 'pending', 4102444800000, 0, '{"text":', '{}')`,
		} {
			expect.Equal(t, damage, expect.Must(expect.Must(behindItsBack.Exec(damage)).RowsAffected()) > 0, true)
		}
		g.Start()

		expect.Equal(t, "the run behind the damaged one", expect.Must(g.Client.Wait(t.Context(), behind.ID)).Output, "ok")
		expect.Contains(t, call(http.StatusOK, "GET", "/api/runs/"+active.ID, "").Raw, `"state":"failed"`, `"code":"damaged"`)
		expect.Equal(t, "a damaged transcript", g.Run(client.RunRequest{SessionKey: "talk", Message: "more"}).Output, "ok")
		expect.Contains(t, call(http.StatusInternalServerError, "POST", "/api/runs", `{"session_key":"broken","message":"x"}`).Raw, `"code":"damaged"`)
		expect.Contains(t, g.Run(client.RunRequest{Agent: "bad", Message: "x"}).Error.Message, "agent bad is damaged")
		for _, list := range []string{"runs", "sessions", "sessions/talk/messages", "agents", "cron", "deliveries"} {
			call(http.StatusOK, "GET", "/api/"+list, "")
		}

		call(http.StatusCreated, "POST", "/api/cron", `{"name":"good","at":"1s","message":"tick"}`)
		reinstest.Until(t, "the other schedule fires", func() bool {
			return strings.Contains(call(http.StatusOK, "GET", "/api/runs", "").Raw, "tick")
		})
		sent := expect.Must(g.Client.Send(t.Context(), client.SendRequest{To: chat.Fixture().OwnerTarget, Message: "next"}))
		expect.Equal(t, "the message behind the damaged one", sent.State, "sent")
		expect.Contains(t, call(http.StatusOK, "GET", "/api/deliveries?state=failed", "").Raw, "damaged")

		for _, path := range []string{"agents/bad", "cron/" + schedule, "sessions/broken", "deliveries/bad"} {
			status, answer := g.HTTP("DELETE", "/api/"+path, "")
			expect.Equal(t, "deleting "+path+": "+answer, status/100, 2)
		}
		call(http.StatusOK, "GET", "/readyz", "")
	})
}
