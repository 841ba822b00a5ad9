// Package discordtest is a fake of Discord: its gateway, its REST API and its CDN.
package discordtest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"reins/internal/ingress/channel/channeltest"
)

// The token and the ids that the fake knows.
const (
	Token         = "dummy-discord.bot-token.for-tests"
	Bot           = "300000000000000001"
	BotRole       = "300000000000000002"
	OtherRole     = "300000000000000003" // another bot's role
	Owner         = "400000000000000001"
	Guest         = "400000000000000002"
	UnknownSender = "400000000000000003"
	Server        = "500000000000000000"
	Group         = "500000000000000001"
	Other         = "500000000000000002"
	Deleted       = "500000000000000003" // a deleted channel
	Thread        = "600000000000000001"

	category = "500000000000000009"
	// directPrefix followed by a user's id is the id of their direct message channel.
	directPrefix = "9"
)

// Object is a JSON object.
type Object = map[string]any

// Options configure the fake. The zero value is a correctly set-up bot and a healthy service.
type Options struct {
	Heartbeat time.Duration // 41.25 s by default
	// NoContent says that the Message Content intent has not been turned on.
	NoContent bool
	// LoginsUsed is how many of the 1000 daily logins are already used.
	LoginsUsed int
	// Intercept sees each REST request first, and reports whether it has answered it.
	Intercept func(http.ResponseWriter, *http.Request) bool
}

// Counts tallies what clients have done.
type Counts struct {
	Logins, Resumes, Heartbeats int
	// Acknowledged is the sequence number in the last heartbeat.
	Acknowledged int
	// Answered is how many button presses were acknowledged in time.
	Answered int
}

// earlyEvent is an event from before the first session.
type earlyEvent struct {
	name string
	data any
}

// Fake is a channeltest.Service.
type Fake struct {
	channeltest.Recorder
	// URL is the api_url.
	URL string

	t       testing.TB
	opts    Options
	root    string
	started time.Time

	ignoreHeartbeats atomic.Bool

	mu        sync.Mutex
	counts    Counts
	session   *session
	early     []earlyEvent
	lastLogin time.Time
	history   map[string][]Object // by channel
	files     map[string][]byte   // by path
	presses   map[string]time.Time
	serial    int
}

// New starts a fake that lasts as long as the test.
func New(t testing.TB, opts Options) *Fake {
	opts.Heartbeat = cmp.Or(opts.Heartbeat, 41250*time.Millisecond)
	f := &Fake{t: t, opts: opts, started: time.Now(), history: map[string][]Object{}, files: map[string][]byte{}, presses: map[string]time.Time{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /gateway", f.serveGateway)
	mux.HandleFunc("GET /resume", f.serveGateway)
	mux.HandleFunc("GET /attachments/", f.serveCDN)
	mux.Handle("/api/", f.restHandler())
	f.mu.Lock()
	defer f.mu.Unlock()
	f.root = f.Serve(t, mux)
	f.URL = f.root + "/api"
	return f
}

// Settings implements channeltest.Service.
func (f *Fake) Settings() string { return fmt.Sprintf("token: %q, api_url: %q", Token, f.URL) }

// Fixture implements channeltest.Service.
func (f *Fake) Fixture() channeltest.Fixture {
	return channeltest.Fixture{
		Owner: Owner, Guest: Guest, UnknownSender: UnknownSender, Group: Group, OtherGroup: Other, Thread: Thread,
		OwnerTarget: "user:" + Owner, GroupTarget: "channel:" + Group, Secret: Token, Dedupes: true, Typing: true,
	}
}

// Counts returns the counts so far.
func (f *Fake) Counts() Counts {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.counts
}

// snowflake returns the nth id whose timestamp is the fake's start time.
func (f *Fake) snowflake(n int) string {
	return strconv.FormatInt((f.started.UnixMilli()-1420070400000)<<22+int64(n), 10)
}

func userObject(id string) Object {
	name := cmp.Or(map[string]string{Bot: "reins", Owner: "owner", Guest: "guest"}[id], "somebody")
	return Object{"id": id, "username": name, "global_name": nil, "discriminator": "0", "avatar": nil, "bot": id == Bot}
}

// Message returns a message as Discord would describe it, for a test to change and Dispatch.
func (f *Fake) Message(in channeltest.Incoming) Object {
	m := Object{
		"id": f.snowflake(in.ID), "type": 0, "channel_id": cmp.Or(in.Thread, in.Group, directPrefix+in.From),
		"author": userObject(in.From), "content": in.Text, "timestamp": f.started.Format(time.RFC3339Nano), "edited_timestamp": nil,
		"mentions": []Object{}, "mention_roles": []string{}, "attachments": []Object{}, "embeds": []Object{}, "components": []Object{},
	}
	if to := in.ReplyTo; to != nil {
		m["type"] = 19
		m["referenced_message"] = f.Message(channeltest.Incoming{ID: 1<<20 + to.Number, From: in.From, Text: to.Text, FromSelf: true})
	}
	if in.FromSelf {
		m["author"] = userObject(Bot)
	}
	if in.Group != "" {
		m["guild_id"] = Server
		m["member"] = Object{"nick": nil, "roles": []string{}}
	}
	if in.Mention {
		m["content"] = "<@" + Bot + "> " + in.Text
		m["mentions"] = []Object{userObject(Bot)}
	}
	if file := in.File; file != nil {
		path := fmt.Sprintf("/attachments/%s/%s/file", m["channel_id"], m["id"])
		m["attachments"] = []Object{{
			"id": m["id"], "filename": file.Name, "content_type": file.MIME, "size": len(file.Data), "url": f.root + path + "?hm=signed",
		}}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.files[path] = file.Data
	}
	return m
}

// Deliver implements channeltest.Service. Between an expired session and the next, the message goes
// only into the chat's history.
func (f *Fake) Deliver(in channeltest.Incoming) { f.post(f.Message(in)) }

func (f *Fake) post(m Object) {
	f.mu.Lock()
	id := m["channel_id"].(string)
	f.history[id] = append(f.history[id], m)
	f.mu.Unlock()
	f.Dispatch("MESSAGE_CREATE", m)
}

// DeliverMalformed implements channeltest.Service.
func (f *Fake) DeliverMalformed() {
	f.Dispatch("MESSAGE_CREATE", nil)
	f.Dispatch("MESSAGE_CREATE", Object{"id": 7, "author": "nobody"})
	f.Dispatch("MESSAGE_CREATE", Object{"id": f.snowflake(0), "channel_id": Group, "mentions": []any{nil}})
	f.Dispatch("INTERACTION_CREATE", Object{"type": 3, "data": []int{}})
	f.Frame(`{"op":0,"t":"MESSAGE_CREATE","d":{"content":"cut o`)
}

// Press implements channeltest.ButtonPresser.
func (f *Fake) Press(person string, on channeltest.Sent, label string) {
	f.mu.Lock()
	f.serial++
	id := f.snowflake(2<<20 + f.serial)
	f.presses[id+"/press-"+id] = time.Now()
	f.mu.Unlock()
	press := Object{"id": id, "type": 3, "token": "press-" + id, "version": 1, "data": Object{"component_type": 2, "custom_id": on.Buttons[label]}}
	if on.Chat == Group || on.Chat == Other {
		maps.Copy(press, Object{"guild_id": Server, "channel_id": cmp.Or(on.Thread, on.Chat), "member": Object{"user": userObject(person)}})
	} else {
		maps.Copy(press, Object{"channel_id": directPrefix + person, "user": userObject(person)})
	}
	f.Dispatch("INTERACTION_CREATE", press)
}

// chatOf returns the Fixture's names for a channel id.
func chatOf(id string) (chat, thread string) {
	if id == Thread {
		return Group, Thread
	} else if user, ok := strings.CutPrefix(id, directPrefix); ok && len(user) == len(Owner) {
		return user, ""
	}
	return id, ""
}

func (f *Fake) serveCDN(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		f.t.Error("the token was sent to the CDN")
	}
	f.mu.Lock()
	data, ok := f.files[r.URL.Path]
	f.mu.Unlock()
	if !ok || r.FormValue("hm") != "signed" {
		http.NotFound(w, r)
		return
	}
	_, _ = w.Write(data)
}
