// Package imessagetest is a fake of `imsg rpc` and of the Messages database that it reads.
package imessagetest

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"reins/internal/ingress/channel/channeltest"
)

type object = map[string]any

// Fake is a channeltest.Service.
type Fake struct {
	channeltest.Recorder
	t            testing.TB
	command, dir string

	mu sync.Mutex
	// rows is the database. A row's id is one more than its index.
	rows      []object
	chats     []chat
	processes map[*process]bool
	mac       Mac
}

// Mac configures the behaviour of the fake machine.
type Mac struct {
	NoDiskAccess, NoAutomation bool
	// Echo, if set, makes each direct message that is sent come back as a received one, as happens
	// in a chat with oneself. It returns the text of the echo.
	Echo func(text string) string
}

type chat struct {
	id         int
	guid, name string // name is the chat's name in the Fixture
}

func (c chat) isGroup() bool { return strings.Contains(c.guid, ";+;") }

// New returns a fake whose database holds one week-old message from the owner.
func New(t testing.TB) *Fake {
	f := &Fake{t: t, dir: t.TempDir(), processes: map[*process]bool{}}
	f.chats = []chat{{1, "iMessage;+;chat1001", f.Fixture().Group}, {2, "iMessage;+;chat1002", f.Fixture().OtherGroup}}
	f.command = f.Program(t, f.serve)
	f.Backfill(f.Fixture().Owner, "history")
	return f
}

// Settings implements channeltest.Service.
func (f *Fake) Settings() string {
	return fmt.Sprintf("command: %s, attachments_dir: %q", f.command, f.dir)
}

// Fixture implements channeltest.Service.
func (f *Fake) Fixture() channeltest.Fixture {
	return channeltest.Fixture{
		Owner: "+15550100001", Guest: "guest@example.com", UnknownSender: "+15550100003", Group: "chat_id:1", OtherGroup: "chat_id:2",
		OwnerTarget: "+1 (555) 010-0001", GroupTarget: "chat_guid:iMessage;+;chat1001", Personal: true,
	}
}

// Set replaces the machine's configuration.
func (f *Fake) Set(mac Mac) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.mac = mac
}

// chatNamed returns a group or a person's chat, and creates the person's chat if necessary.
func (f *Fake) chatNamed(name string) chat {
	for _, c := range f.chats {
		if c.name == name {
			return c
		}
	}
	f.chats = append(f.chats, chat{len(f.chats) + 1, "iMessage;-;" + name, name})
	return f.chats[len(f.chats)-1]
}

func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// insert adds a row and notifies subscribers. fields override the row's default fields.
func (f *Fake) insert(c chat, sender, text string, fields object) {
	id := len(f.rows) + 1
	row := object{
		"id": id, "guid": fmt.Sprint("ROW-", id), "chat_id": c.id, "chat_guid": c.guid, "is_group": c.isGroup(),
		"sender": sender, "is_from_me": false, "text": text, "created_at": formatTime(time.Now()), "attachments": []object{}, "reactions": []object{},
	}
	maps.Copy(row, fields)
	f.rows = append(f.rows, row)
	for p := range f.processes {
		p.notifyNewRows(f.rows)
	}
}

// Deliver implements channeltest.Service.
func (f *Fake) Deliver(in channeltest.Incoming) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fields := object{"guid": fmt.Sprint("SAID-", in.ID), "is_from_me": in.FromSelf}
	for _, row := range f.rows {
		if in.ReplyTo != nil && row["is_from_me"] == true && row["text"] == in.ReplyTo.Text {
			fields["thread_originator_guid"] = row["guid"]
		}
	}
	if in.Mention {
		in.Text = "@Reins " + in.Text
	}
	if in.File != nil {
		path := filepath.Join(f.dir, fmt.Sprint(in.ID, "-", in.File.Name))
		if err := os.WriteFile(path, in.File.Data, 0o600); err != nil {
			f.t.Error(err)
		}
		in.Text = "\uFFFC" + in.Text
		fields["attachments"] = []object{{
			"transfer_name": in.File.Name, "mime_type": in.File.MIME, "total_bytes": len(in.File.Data), "original_path": path, "missing": false,
		}}
	}
	f.insert(f.chatNamed(cmp.Or(in.Group, in.From)), in.From, in.Text, fields)
}

// Reply adds a person's reply, in a group, to the latest message whose text is to.
func (f *Fake) Reply(from, group, to, text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fields := object{}
	for _, row := range f.rows {
		if row["text"] == to {
			fields["thread_originator_guid"] = row["guid"]
		}
	}
	f.insert(f.chatNamed(group), from, text, fields)
}

// Backfill adds a week-old message as a new row, as iCloud does.
func (f *Fake) Backfill(from, text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.insert(f.chatNamed(from), from, text, object{"created_at": formatTime(time.Now().AddDate(0, 0, -7))})
}

// DeliverMalformed implements channeltest.Service.
func (f *Fake) DeliverMalformed() {
	f.mu.Lock()
	defer f.mu.Unlock()
	owner := f.Fixture().Owner
	for p := range f.processes {
		_, _ = fmt.Fprintln(p.stdout, "a warning that is not JSON")
	}
	f.insert(chat{}, owner, "in no chat", nil)
	f.insert(f.chatNamed(owner), owner, "", object{"created_at": "noon", "text": 7})
}
