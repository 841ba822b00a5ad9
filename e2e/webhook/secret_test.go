package webhook

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"reins/internal/testkit/expect"
)

func TestTheSecretIsShownOnce(t *testing.T) {
	g := start(t, "")
	a := g.pushAgent("a", func(w http.ResponseWriter, d dispatch) {
		statuses(400, 202)(w, d)
		_, _ = fmt.Fprint(w, "I got ", d.header.Get("X-Runtime-Secret"))
	})
	stdout, _ := g.cli(0, "agents", "secret", "a")
	a.callback("x").want(t, 401)
	a.secret = strings.TrimSpace(stdout)
	expect.Equal(t, stdout, regexp.MustCompile(`^whsec_[A-Za-z0-9]{48}\n$`).MatchString(stdout), true)

	// The secret is not stored even if the agent echoes it.
	refused := a.waitForEnd(a.submit("x"), "error", "~I got")
	id := a.submitDelivered("x")
	a.progress(id, "NOTE", `"detail":`+quote(a.secret)).want(t, 200)
	task := a.finish(id, `"output":`+quote(a.secret), `"error":`+quote(a.secret), `"plan":`+quote(a.secret))
	places := map[string]string{"a task": refused.Raw + task.Raw, "the agent": a.api("GET", "", "").Raw, "the audit log": g.call("GET", "/api/audit", "").Raw}
	g.Kill()
	places["the log"] = g.Log()
	expect.Must(0, filepath.WalkDir(g.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			places[path] = string(expect.Must(os.ReadFile(path)))
		}
		return err
	}))
	key := strings.TrimPrefix(a.secret, "whsec_")
	for place, text := range places {
		expect.Equal(t, place+" holds the secret", strings.Contains(text, key) || strings.Contains(text, b64(a.secret)), false)
	}
}

func TestRotationDuringARun(t *testing.T) {
	a := start(t, "").pushAgent("a", statuses(202))
	id := a.submitDelivered("x")
	old := *a
	a.rotate()
	old.progress(id, "NOTE").want(t, 401)
	old.callback(id, success).want(t, 401)
	want(t, a.finish(id, success), "status", "completed")
}

func TestSilenceAfterARotationIsNotScored(t *testing.T) {
	g := start(t, quickRetries+", idle_timeout: 100ms")
	for _, status := range []int{202, 503} { // after the delivery, and before it
		answer, release := heldReply(t, status)
		a := g.pushAgent(fmt.Sprint("a", status), answer)
		id := a.submit("x")
		a.next()
		a.rotate()
		close(release)
		a.waitForEnd(id, "error", "~idle_timeout", "credit", nil)
	}
}

func TestAChangedSecretKeyFailsClosed(t *testing.T) {
	const key = "secret_key: the-first-key-of-32-characters-or-more"
	a := start(t, "idle_timeout: 1h", key).pushAgent("a", statuses(202))
	id := a.submitDelivered("x")
	a.restartWith("1h}\n"+key, "100ms}\n"+key+"-changed")
	a.callback(id, success).want(t, 401)
	a.api("POST", "/tasks", `{"task":"x"}`).want(t, 409, "error.message", "~secret_key")
	a.api("GET", "", "").want(t, 200, "secret_configured", "")
	a.waitForEnd(id, "error", "~idle_timeout", "credit", nil)
	a.rotate()
	a.submitDelivered("x")
}

func TestASecretAndCreditEndWithTheirAgent(t *testing.T) {
	a := start(t, "").pushAgent("a", statuses(202))
	id := a.submitDelivered("x")
	a.finish(id, success)
	a.api("DELETE", "", "").want(t, 204)
	a.call("POST", "/api/agents", `{"id":"a","runtime":"local"}`).want(t, 201, "credit", "", "secret_configured", "")
	a.callback(id).want(t, 401)
	a.api("POST", "/tasks/"+id+"/verdict", `{"verdict":"up"}`).want(t, 409)
}
