package importer_test

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/testkit/expect"
)

const (
	sessions     = "agents/main/sessions/"
	mainOnly     = `{"agent:main:main": {"sessionId": "s", "updatedAt": 1700000000000, "totalTokens": NaN}, /* by hand */}`
	signalGroup  = "AbCdEfGhIjKlMnOpQrStUvWxYz0123456789+/AbCdE="
	everyChannel = `telegram: {botToken: "77:x", allowFrom: [1, 2]}, discord: {token: "NDAwMDAwMDAwMDAwMDAwMDA5.x.y"},
		slack: {botToken: "xoxb-x", appToken: "xapp-x"}, signal: {account: "+15550100009"}, whatsapp: {}, imessage: {},
		msteams: {appId: "AAAAAAAA-0000-0000-0000-000000000000", appPassword: "x"}`
)

// messageRecord returns a transcript line for a message. parent is a JSON value.
func messageRecord(id, parent, role, text string) string {
	return fmt.Sprintf(`{"type":"message","id":%q,"parentId":%s,"timestamp":"2026-01-02T03:04:05Z","message":{"role":%q,"content":%q}}`+"\n", id, parent, role, text)
}

// visibleText returns the texts of the part of a transcript that a model is shown.
func visibleText(t *testing.T, db *store.Store, key string) string {
	t.Helper()
	s, err := db.Session(t.Context(), key)
	expect.OK(t, err)
	history, err := db.History(t.Context(), s.ID)
	expect.OK(t, err)
	var texts []string
	for _, m := range history {
		texts = append(texts, m.Text())
	}
	return strings.Join(texts, " ")
}

func TestSessionsGetTheKeysThatChannelsUse(t *testing.T) {
	t.Parallel()
	cases := []struct{ from, fields, to string }{
		{"home", `,"lastChannel":"telegram","lastTo":"telegram:2"`, "main"},
		{"telegram:direct:2", "", "telegram:77:direct:2"},
		{"telegram:work:direct:3", "", "telegram:work:direct:3"},
		{"dm:4", `,"lastChannel":"telegram"`, "telegram:77:direct:4"},
		{"telegram:group:-5:topic:7", "", "telegram:group:-5:thread:7"},
		{"telegram:group:-5:topic:1", "", "telegram:group:-5"},
		{"discord:default:direct:400000000000000001", "", "discord:400000000000000009:direct:400000000000000001"},
		{"discord:channel:500000000000000002", `,"parentSessionKey":"agent:main:discord:channel:500000000000000001"`,
			"discord:group:500000000000000001:thread:500000000000000002"},
		{"slack:channel:c012ab3cd:thread:1.2", "", "slack:group:C012AB3CD:thread:1.2"},
		{"slack:direct:u012ab3cd", "", "slack:direct:u012ab3cd"},
		{"signal:group:" + strings.ToLower(signalGroup), `,"lastTo":"group:` + signalGroup + `"`, "signal:group:" + signalGroup},
		{"whatsapp:dm:+15550100002", "", "whatsapp:+15550100009:direct:+15550100002"},
		{"imessage:direct:a@example.com", "", "imessage:messages:direct:a@example.com"},
		{"msteams:channel:19:abc@thread.tacv2", "", "msteams:group:19:abc@thread.tacv2"},
		{"subagent:x", "", "subagent:x"},
		{"telegram:direct:1", `,"updatedAt":1600000000000`, "telegram:direct:1"},
	}
	var entries []string
	for i, c := range cases {
		entries = append(entries, fmt.Sprintf(`"agent:main:%s": {"sessionId": %d%s, "updatedAt": 1700000000000}`, c.from, i, c.fields))
	}
	db := storetest.Open(t, storetest.SQLite(t))
	fx := newFixture(t, files{
		"openclaw.json":                           `{session: {mainKey: "home"}, commands: {ownerAllowFrom: ["telegram:1"]}, channels: {` + everyChannel + `}}`,
		sessions + "sessions.json":                "{" + strings.Join(entries, ",") + "}",
		"credentials/whatsapp/default/creds.json": `{"me": {"id": "15550100009:3@s.whatsapp.net"}}`,
	})
	expect.Contains(t, reportText(fx.runImport(db)), `"agent:main:slack:direct:u012ab3cd" is stored, but`, "a later conversation continues as agent:main:main")
	for i, c := range cases {
		s, _ := db.Session(t.Context(), "agent:main:"+c.to)
		expect.Equal(t, c.from, s.ID, fmt.Sprint(i))
		if c.to == "main" {
			expect.Equal(t, "the main session's route, which led to a guest", s.Last.To, "")
		}
	}
}

func TestOnlyTheLiveBranchIsImported(t *testing.T) {
	t.Parallel()
	start := messageRecord("a", "null", "user", "A") + messageRecord("b", `"a"`, "assistant", "B")
	db := storetest.Open(t, storetest.SQLite(t))
	for _, c := range []struct{ rest, want, note string }{
		{messageRecord("c", `"a"`, "assistant", "C"), "A C", "other branches"},
		{`{"type":"message","message":{"role":"user","content":"C"}}`, "A B C", ""},
		{`{"type":"leaf","id":"l","parentId":"b","targetId":"a"}`, "A", "other branches"},
		{`{"type":"message","id":"c","parentId":"a","appendMode":"side","message":{"role":"user","content":"C"}}`, "A B", "other branches"},
		{`{"type":"compaction","id":"c","parentId":"b","firstKeptEntryId":"b","summary":"S"}` + "\n" + messageRecord("d", `"c"`, "user", "D"), "B S D", ""},
		{`{"type":"reset","id":"c","parentId":"b"}` + "\n" + messageRecord("d", `"c"`, "user", "D"), "D", "before a reset"},
		{`{"type":"reset","id":"c","parentId":"b","firstKeptEntryId":"b"}`, "B", "before a reset"},
		{"{\"type\":\"mess\r\n\r\n" + messageRecord("d", `"c"`, "user", "D"), "A B D", "not a JSON record (1)"},
		{`{"type":"novel","id":"c"}` + "\r" + messageRecord("d", `"c"`, "user", "D"), "A B D", "unknown type (1)"},
		{messageRecord("c", `"c"`, "user", "C") + messageRecord("d", `"c"`, "robot", "D"), "A B C", "unknown role (1)"},
	} {
		f := newFixture(t, files{sessions + "sessions.json": mainOnly, sessions + "s.jsonl": "\uFEFF" + start + c.rest}).runImport(db)
		expect.Equal(t, c.rest, visibleText(t, db, "agent:main:main"), c.want)
		expect.Contains(t, reportText(f), c.note)
	}
}

func TestADatabaseIsReadWithItsLog(t *testing.T) {
	t.Parallel()
	fx := newFixture(t, files{
		"openclaw.json":       `{channels: {telegram: {botToken: "77:x"}}}`,
		"media/inbound/a.png": "\x89PNG\r\n\x1a\n", "secret": "x", "credentials/oauth.json": "{}", "workspace/a": "",
	})
	encoder, _ := zstd.NewWriter(nil)
	picture := `{"type":"message","id":"a","message":{"role":"user","content":"A","__openclaw":{"media":[{"url":"media://inbound/a.png"},{"url":"media://../secret"}]}}}`
	for name, script := range map[string]string{
		"agents/main/agent/openclaw-agent.sqlite": fmt.Sprintf(`CREATE TABLE session_nodes (session_key, current_session_id, entry_json);
			CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd);
			INSERT INTO session_nodes VALUES ('agent:main:main', 's', '{"sessionId": "s", "updatedAt": 1700000000000}');
			INSERT INTO transcript_events VALUES ('s', 2, NULL, x'%x'), ('s', 1, '%s', NULL)`,
			encoder.EncodeAll([]byte(messageRecord("b", `"a"`, "assistant", "B")), nil), picture),
		"state/openclaw.sqlite": `CREATE TABLE channel_pairing_allow_entries (channel_key, account_id, entry, sort_order);
			CREATE TABLE cron_jobs (job_id, job_json, sort_order); CREATE TABLE cron_job_scratch (job_id, content);
			INSERT INTO channel_pairing_allow_entries VALUES ('telegram', 'default', '5', 1), ('telegram', 'work', '6', 2);
			INSERT INTO cron_job_scratch VALUES ('h', '- look at the mail');
			INSERT INTO cron_jobs VALUES ('h', '{"id": "h", "declarationKey": "h", "payload": {"kind": "heartbeat"}}', 1),
			('u', '{"name": "upkeep", "declarationKey": "u", "schedule": {"everyMs": 60000}, "payload": {"message": "x"}}', 2),
			('7', '{"id": 7, "schedule": {"expr": "0 7 * * *"}, "payload": {"message": "x"}}', 3)`,
	} {
		// Copying an open database's files gives the state that a killed gateway leaves.
		path := filepath.Join(t.TempDir(), "live")
		live, _ := sql.Open("sqlite", path)
		_, err := live.Exec("PRAGMA journal_mode = WAL;" + script)
		for _, suffix := range []string{"", "-wal", "-shm"} {
			data, problem := os.ReadFile(path + suffix)
			expect.OK(t, err, problem)
			fx.write(files{name + suffix: string(data)})
		}
		expect.OK(t, live.Close())
	}
	db := storetest.Open(t, storetest.SQLite(t))
	f := fx.runImport(db)
	expect.Equal(t, "the transcript", visibleText(t, db, "agent:main:main"), "A[An attachment is left out here.] B")
	history, err := db.History(t.Context(), "s")
	expect.OK(t, err)
	image, err := db.File(t.Context(), "s", history[0].Blocks[1].File.ID)
	list, problem := os.ReadFile(filepath.Join(fx.data, "workspaces/main/HEARTBEAT.md"))
	_, missing := db.Schedule(t.Context(), "7")
	expect.OK(t, err, problem, missing)
	expect.Equal(t, "the rest", fmt.Sprint(len(image), " ", f.Schedules, " ", string(list)), "8 1 - look at the mail")
	expect.Contains(t, f.YAML, `owner: ["5"]`)
	expect.Contains(t, reportText(f), `"upkeep" is left out`, "credentials/oauth.json", "paired devices")
}

func TestARepeatedImportCopiesOnlyChanges(t *testing.T) {
	storetest.Each(t, func(t *testing.T, opts store.Options) {
		db := storetest.Open(t, opts)
		first := messageRecord("a", "null", "user", "A")
		fx := newFixture(t, files{
			sessions + "sessions.json": `{"a": {"sessionId": "a", "updatedAt": 1.7e12}, "b": {"sessionId": "b", "updatedAt": 1.7e12}}`,
			sessions + "a.jsonl":       first, sessions + "b.jsonl": first,
			"workspace/theirs": "1", "workspace/ours": "1", "workspace/deep/deleted": "1",
			"cron/jobs.json": `{"jobs": [{"id": "j", "state": {"nextRunAtMs": NaN}, "schedule": {"everyMs": 60000.0}, "payload": {"message": "x"}},
				{"name": "past", "schedule": {"atMs": 1700000000000}, "payload": {"message": "x"}}]}`,
		})
		expect.OK(t, os.Symlink(fx.dir+"/workspace/theirs", fx.dir+"/workspace/deep/link"))
		counts := func(db *store.Store) string {
			f := fx.runImport(db)
			return fmt.Sprint(f.Imported, f.Messages, f.Schedules, f.Files)
		}
		expect.Equal(t, "a dry run", counts(nil), "0 2 1 4")
		expect.Equal(t, "the first", counts(db), "2 2 1 4")
		expect.Equal(t, "a repeat", counts(db), "0 0 0 0")

		copied := filepath.Join(fx.data, "workspaces", "main")
		later := time.Now().Add(time.Hour)
		more := first + messageRecord("b", `"a"`, "assistant", "B")
		fx.write(files{sessions + "a.jsonl": more, sessions + "b.jsonl": more, "workspace/theirs": "2", "workspace/ours": "2"})
		expect.OK(t, db.DeleteSession(t.Context(), "agent:main:b", true), db.DeleteSchedule(t.Context(), "j"),
			os.Remove(copied+"/deep/deleted"), os.WriteFile(copied+"/ours", []byte("mine"), 0o600))
		for _, path := range []string{copied + "/ours", fx.dir + "/workspace/ours", fx.dir + "/workspace/theirs"} {
			expect.OK(t, os.Chtimes(path, later, later))
		}
		f := fx.runImport(db)
		defer func() { // the changes in Reins must survive further imports too
			fx.write(files{"workspace/ours": "three", "workspace/deep/deleted": "three"})
			expect.Contains(t, reportText(fx.runImport(db)), `"ours" is left out`, `"deep/deleted" is left out`)
			expect.Equal(t, "the file written in Reins", string(expect.Must(os.ReadFile(copied+"/ours"))), "mine")
		}()
		expect.Equal(t, "after changes", fmt.Sprint(f.Imported, f.Schedules, f.Files, visibleText(t, db, "agent:main:a")), "1 0 1A B")
		expect.Contains(t, reportText(f), "reset or deleted in Reins", `"ours" is left out`, `"past" is left out: its time has passed`)
		ours, _ := os.ReadFile(copied + "/ours")
		source, _ := os.ReadFile(copied + "/theirs")
		link, _ := os.Readlink(copied + "/deep/link")
		expect.Equal(t, "the files", string(ours)+string(source)+link, "mine2../theirs")
	})
}

func TestALongTranscriptIsStoredWhole(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	for i := range 1200 {
		text.WriteString(messageRecord(fmt.Sprint(i), fmt.Sprint(i-1), "user", fmt.Sprint(i)))
	}
	text.WriteString(`{"type":"compaction","firstKeptEntryId":998,"summary":"S"}`)
	db := storetest.Open(t, storetest.SQLite(t))
	newFixture(t, files{sessions + "sessions.json": mainOnly, sessions + "s.jsonl": text.String()}).runImport(db)
	history, err := db.History(t.Context(), "s")
	expect.OK(t, err)
	expect.Equal(t, "the first that is shown", fmt.Sprint(history[0].Text(), " ", history[0].Seq, " ", history[0].Time.UTC().Hour()), "998 999 3")
	expect.Equal(t, "the last", history[len(history)-1].Role, run.RoleSummary)
}
