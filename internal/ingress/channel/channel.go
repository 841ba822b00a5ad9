// Package channel is what the gateway and a chat service's adapter agree on.
//
// An adapter only translates: a service's events into Messages, and Posts into
// its requests. Package hub has all that is the same for every service: who may
// talk, sessions, commands, storing, ordering, retrying and reconnecting.
package channel

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"time"

	"reins/internal/core/run"
	"reins/internal/ingress/channel/markup"
)

// Config is one channel's part of the config file. It embeds Rules.
type Config interface {
	Shared() Rules
	// Secrets lists its credentials, for the leak check.
	Secrets() []string
	// Open checks the settings, with a run.FieldError, and makes the adapter. It
	// connects to nothing and starts nothing.
	Open(Env) (Adapter, error)
}

// Env is what an adapter is lent.
type Env struct {
	// HTTP is from NewHTTPClient.
	HTTP  *http.Client
	State StateStore
	// Dir is a folder of the channel's own in the data folder. It may not exist yet.
	Dir string
	Log *slog.Logger
}

// StateStore is what an adapter must still know after a restart. A note that was
// never set is "".
type StateStore interface {
	Get(ctx context.Context, name string) (string, error)
	Set(ctx context.Context, name, value string) error
}

// Adapter speaks one service's protocol. It never waits to try again: it
// returns a Fault, and the hub decides.
//
// One that is also an http.Handler is given the requests to /channels/<name>,
// which nobody has authenticated.
type Adapter interface {
	Traits() Traits

	// Listen connects, calls Connected, and passes on what comes until ctx ends
	// or the connection does. It is called again after a pause that grows with each
	// failure, is long if it was Refused, and is short if it returned nil.
	Listen(ctx context.Context, in Inbox) error

	// Send sends one message, and returns the service's id for it. It is called
	// only once Listen has connected, and for several chats at a time. An error
	// that is no Fault means that the message may or may not have arrived.
	Send(ctx context.Context, p Post) (id string, err error)

	// Typing shows that a reply is being written. Its context ends when the run
	// does, or when that waits for a person.
	Typing(ctx context.Context, to Address) error
}

// Linker is an Adapter whose account is linked by scanning a QR code. Until it
// is, Listen returns ErrUnlinked.
type Linker interface {
	// Link calls show with each code, and returns once one has been scanned. It is
	// never called while Listen runs.
	Link(ctx context.Context, show func(code string)) error
	// Unlink forgets the account. It is never called while Listen or Link runs.
	Unlink(ctx context.Context) error
}

// Traits are the facts about a service that the hub needs.
type Traits struct {
	Label  string // such as "Telegram"
	Format markup.Format
	// Personal says that the account is a person's own, whose contacts must get no
	// word from the gateway unasked.
	Personal bool
	// Echoes says that what is sent may come back looking like somebody's message.
	Echoes  bool
	Buttons bool
	// KeepsSlash says that the service keeps what begins with / for itself, so that
	// commands are shown with a !.
	KeepsSlash bool
	// Dedupes is how long the service takes two Posts with one Key as one.
	Dedupes time.Duration
	// TypingLasts is how long one call of Typing shows. Zero means not at all.
	TypingLasts time.Duration

	// Person, Group and Target bring an id, as somebody typed it, to the form that
	// Messages have it in. Their errors say what a right one looks like.
	Person, Group, Target func(string) (string, error)
	// Direct returns the target that reaches a person alone.
	Direct func(person string) string
}

// Inbox takes what an adapter hears. It is safe for concurrent use.
type Inbox interface {
	// Connected says that messages can be received and sent.
	Connected(Account)
	// Receive returns nil once the message is stored or rightly ignored, and only
	// then may the service be told that it arrived. Repeats do no harm. A chat's
	// messages must be passed one at a time, in order.
	Receive(ctx context.Context, m Message) error
	// Ignore counts something that could not be made into a Message. reason is one
	// of a few fixed phrases; about is an id that would help to look into it.
	Ignore(reason, about string)
}

// Reasons to ignore that every adapter has.
const (
	Malformed   = "malformed update"
	Unsupported = "unsupported kind of message"
)

// Account is who the gateway is on a service.
type Account struct {
	ID   string // lasting, since it is part of session keys
	Name string
}

// Address is a chat, in the form that Traits.Target gives, and a thread or topic in it.
type Address struct {
	To, Thread string
}

// Person is somebody who writes.
type Person struct {
	ID string
	// Aliases are other ids that the service vouches are the same person's.
	Aliases []string
	Name    string // chosen by the person, and so proves nothing
}

// Message is something said to the gateway. The press of a Button is a message
// of its Command, with the press's own ID.
type Message struct {
	// ID is the service's, and is unique within Chat.To.
	ID string
	// Chat is where a reply goes.
	Chat Address
	// Groups is empty for a direct message. Otherwise it has the group's id, then
	// those of what the group is part of, such as a server or a team.
	Groups []string
	From   Person
	Time   time.Time // by the service's clock
	// Text is what was typed, less the mention of the gateway's account.
	Text string
	// Quoted is the text that the message replies to, if the service gives it.
	Quoted string
	Files  []Attachment

	// Addressed says that it mentions the account or replies to it.
	Addressed bool
	// Follows says that it is in a thread which is one conversation, so that it
	// counts as a reply if the agent has been asked there before.
	Follows bool
	// Own says that the account wrote it. A note that a person writes to their own
	// personal account is not Own: it is from that person.
	Own bool
	Bot bool
}

// Attachment is a file that is fetched only if its sender may talk.
type Attachment struct {
	Name, MIME string
	Size       int64 // 0 if not known
	Open       func(context.Context) (io.ReadCloser, error)
}

// Post is one message to be sent: a piece of text, or else a file.
type Post struct {
	Address
	// Key is 24 hex digits, the same each time that this post is tried.
	Key string
	markup.Piece
	Buttons []Button
	File    *run.File
}

// Button says a command for whoever presses it.
type Button struct {
	Label   string
	Command string // at most 64 bytes of ASCII
}
