package importer_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"reins/internal/app/importer"
	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/core/store/storetest"
	"reins/internal/model"
	"reins/internal/testkit/expect"
)

// writeIndex writes a sessions.json of the agent ops, and returns its path.
func writeIndex(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "agents", "ops", "sessions", "sessions.json")
	expect.OK(t, os.MkdirAll(filepath.Dir(path), 0o700))
	expect.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func readIndex(t *testing.T, path string) *importer.Index {
	t.Helper()
	ix, err := importer.ReadIndex(path, model.NewCatalog(model.Options{}))
	expect.OK(t, err)
	return ix
}

func TestTheRouteIsReadInEveryFormat(t *testing.T) {
	t.Parallel()
	for _, fields := range []string{
		`"lastProvider":"telegram","lastTo":-1001234567890123456`,
		`"lastChannel":"Telegram","lastTo":" -1001234567890123456"`,
		`"deliveryContext":{"channel":"telegram","to":"-1001234567890123456"}`,
		`"delivery":{"context":{"channel":"telegram","to":"-1001234567890123456"}}`,
	} {
		s := readIndex(t, writeIndex(t, "\uFEFF"+`{"main":{"sessionId":"a","updatedAt":1700000000000,`+fields+`}}`)).Sessions[0]
		route := session.LastRoute{Channel: "telegram", To: "-1001234567890123456"}
		if s.Key != "agent:ops:main" || s.ID != "a" || s.UpdatedAt.Unix() != 1700000000 || s.Last != route {
			t.Errorf("%s: got %+v", fields, s)
		}
	}
}

func TestTheLaterSpellingOfAKeyIsKept(t *testing.T) {
	t.Parallel()
	for _, keys := range [][2]string{{"main", "agent:ops:main"}, {"agent:ops:main", "main"}} {
		ix := readIndex(t, writeIndex(t, `{"`+keys[0]+`":{"sessionId":"new","updatedAt":1.2e12},"`+keys[1]+`":{"sessionId":"old","updatedAt":1.1e12}}`))
		if len(ix.Sessions) != 1 || ix.Sessions[0].ID != "new" || len(ix.Notes) != 1 {
			t.Errorf("got %+v", ix)
		}
	}
}

func TestAnInvalidFieldIsDroppedAndTheSessionKept(t *testing.T) {
	t.Parallel()
	for fields, note := range map[string]string{
		`"updatedAt":1e12,"lastChannel":"irc"`:    "last route",
		`"updatedAt":1e12,"thinkingLevel":"hard"`: "thinking level",
		`"updatedAt":1e12,"modelOverride":"gone"`: "model",
		`"updatedAt":1e12,"verboseLevel":"loud"`:  "verboseLevel",
		`"updatedAt":1e12,"subject":"two\nlines"`: "subject",
		`"updatedAt":1e12,"label":"tab\tinside"`:  "label",
		`"updatedAt":1700000000`:                  "updatedAt",
		`"updatedAt":"2026-01-11T00:00:00.00Z"`:   "updatedAt",
	} {
		ix := readIndex(t, writeIndex(t, `{"s":{"sessionId":"a","sendPolicy":"deny",`+fields+`}}`))
		if len(ix.Sessions) != 1 || ix.Sessions[0].SendPolicy != "deny" || len(ix.Notes) != 1 || !strings.Contains(ix.Notes[0], note) {
			t.Errorf("%s: got %+v", fields, ix)
		}
	}
}

func TestAnInvalidIndexIsRefused(t *testing.T) {
	t.Parallel()
	for text, wantErr := range map[string]string{
		``: "empty", `{"main":{`: "ends too soon", `[]`: "must be an object", `null`: "null", `{"gateway":{"port":1}}`: "no sessionId",
		`{"main":{"sessionId":"a","sendPolicy":"never"}}`: "send policy",
	} {
		path := writeIndex(t, text)
		if _, err := importer.ReadIndex(path, nil); err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), wantErr) {
			t.Errorf("%s: got %v, want %q", text, err, wantErr)
		}
	}
}

func TestStoringAgainChangesNothing(t *testing.T) {
	t.Parallel()
	db := storetest.Open(t, storetest.SQLite(t))
	// The two share an id, and one is dated by a clock that was far ahead.
	path := writeIndex(t, `{"a":{"sessionId":"same","updatedAt":1700000000000},"b":{"sessionId":"same","updatedAt":99999999999999}}`)
	expect.OK(t, os.Chtimes(path, time.Time{}, time.Unix(1700000001, 0)))
	for _, want := range []int{2, 0} {
		if taken, err := readIndex(t, path).Store(t.Context(), db); err != nil || taken != want {
			t.Errorf("took %d, %v; want %d", taken, err, want)
		}
	}
	var found [2]run.Session
	for i, key := range []string{"agent:ops:a", "agent:ops:b"} {
		s, err := db.Session(t.Context(), key)
		expect.OK(t, err)
		found[i] = s
	}
	if found[0].ID != "same" || found[1].ID == "same" || found[1].UpdatedAt.Unix() != 1700000001 {
		t.Errorf("got %+v", found)
	}
}
