// Package channeltest is the part that every fake chat service shares: what it
// has been sent, and the faults that a test has it show. A fake adds one
// service's wire protocol and limits, and shares no code with its adapter.
package channeltest

import (
	"slices"
	"sync"
)

// Service is a fake, which embeds a Book.
type Service interface {
	// Settings returns the keys that lead a channel to the fake, as they stand
	// between the braces of a YAML mapping.
	Settings() string
	Cast() Cast
	// Say has the service deliver a message as the real one would. If nobody is
	// connected, it comes once somebody is. An ID that was used before is delivered again.
	Say(Incoming)
	// Garble delivers some malformed updates, in order with what is said.
	Garble()
	// Record comes with the embedded Book.
	Record() *Book
}

// Presser is a Service that has buttons.
type Presser interface {
	// Press has a person press the button with a label, on a message that was sent.
	Press(person string, on Sent, label string)
}

// Installer is a Service whose channel needs files before the gateway starts.
type Installer interface {
	// Install is given the channel's own folder, which does not exist yet.
	Install(dir string)
}

// Caller is a Service that delivers by making requests of the gateway.
type Caller interface {
	// CallAt gives it the channel's address, before anything is said.
	CallAt(endpoint string)
}

// Cast names who and what the fake knows, as a config would.
type Cast struct {
	Owner, Guest, Stranger string
	Group, OtherGroup      string
	// Thread is a thread or topic of Group, or "" if the service has none.
	Thread string
	// OwnerTarget and GroupTarget reach Owner and Group, as the to of a send.
	OwnerTarget, GroupTarget string
	// Secret is a credential in Settings, if there is one. Only then is Revoke heeded.
	Secret string

	Personal bool // strangers get no pairing code
	Dedupes  bool // the service honours a key on sends
	Typing   bool // the service has an indicator
	// Connectionless says that nothing stays open, so that it takes a send to find an outage.
	Connectionless bool
}

// Incoming is a message to the gateway's account.
type Incoming struct {
	// ID is a small positive number, from which the fake makes the service's id.
	ID            int
	From          string
	Group, Thread string // empty for a direct message
	Text          string
	// Mention puts a mention of the account before Text.
	Mention bool
	// Own has the account itself write it, in its chat with From.
	Own  bool
	File *File
}

// File is an attachment.
type File struct {
	Name, MIME string
	Data       []byte
}

// Sent is a message that the service has taken.
type Sent struct {
	// Chat is the Cast's name for the person or group. For any other, it is the id
	// that came over the wire.
	Chat, Thread string
	Text         string // with its markup
	File         *File
	// Buttons has what each button carries, by its label.
	Buttons map[string]string
	// Key is the key by which the service drops repeats, if it has one.
	Key string
}

// Verdict is how a fake answers a send that is within the service's limits.
type Verdict int

// The verdicts.
const (
	Accept Verdict = iota
	// Limit is a rate limit, which asks for a wait of a second where it can.
	Limit
	// Fail is a passing failure of the service.
	Fail
	// Refuse is a failure for good, such as an unknown chat.
	Refuse
	// Hang takes the message, and gives no answer for as long as the caller waits.
	Hang
)

// Book is a fake's record and its mood. The zero value is ready.
type Book struct {
	mu      sync.Mutex
	sent    []Sent
	typing  []string
	script  func(Sent) Verdict
	down    bool
	revoked bool
	conns   map[interface{ Close() error }]bool
}

// Record implements part of Service.
func (rec *Book) Record() *Book { return rec }

// Take is called by a fake with each valid send. It returns how to answer, and
// the number, from 1, of a message that was taken.
func (rec *Book) Take(s Sent) (verdict Verdict, n int) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	if rec.script != nil {
		verdict = rec.script(s)
	}
	if verdict != Accept && verdict != Hang {
		return verdict, 0
	}
	if i := slices.IndexFunc(rec.sent, func(other Sent) bool { return s.Key != "" && other.Key == s.Key }); i >= 0 {
		return verdict, i + 1
	}
	rec.sent = append(rec.sent, s)
	return verdict, len(rec.sent)
}

// Script decides each send from now on. It is called one at a time; nil accepts all.
func (rec *Book) Script(script func(Sent) Verdict) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.script = script
}

// Sent returns what a chat has been sent, or every chat if it is "".
func (rec *Book) Sent(chat string) []Sent {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(rec.sent), func(s Sent) bool { return chat != "" && s.Chat != chat })
}

// Typed is called by a fake when its typing indicator is set in a chat.
func (rec *Book) Typed(chat string) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.typing = append(rec.typing, chat)
}

// WasTyping reports whether the indicator has been set in a chat.
func (rec *Book) WasTyping(chat string) bool {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return slices.Contains(rec.typing, chat)
}

// Outage begins or ends a time in which the service cannot be reached.
func (rec *Book) Outage(down bool) { rec.set(&rec.down, down) }

// Down reports whether there is an outage.
func (rec *Book) Down() bool { return rec.get(&rec.down) }

// Revoke has the service refuse its credentials, or take them again.
func (rec *Book) Revoke(revoked bool) { rec.set(&rec.revoked, revoked) }

// Revoked reports whether a fake must refuse its credentials.
func (rec *Book) Revoked() bool { return rec.get(&rec.revoked) }

func (rec *Book) get(flag *bool) bool {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return *flag
}

// set changes a mood, and drops every connection as trouble begins.
func (rec *Book) set(flag *bool, to bool) {
	rec.mu.Lock()
	*flag = to
	rec.mu.Unlock()
	if to {
		rec.Disconnect()
	}
}

// Disconnect drops every connection.
func (rec *Book) Disconnect() {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	for conn := range rec.conns {
		_ = conn.Close()
	}
	rec.conns = nil
}
