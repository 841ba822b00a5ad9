// Package wire is the protocol between the gateway and reins-whatsapp: JSON-RPC
// 2.0 on the program's stdin and stdout, one object to a line. It imports only
// the standard library, so that neither side links the other's dependencies.
//
// The gateway calls hello, and then one of connect, link and logout. A process
// makes one connection: to make another, the gateway starts another.
package wire

import "time"

// Version changes when one side would misread the other.
const Version = 1

// MaxFileBytes is the most that a download gives.
const MaxFileBytes = 10 << 20

// The methods, with their params and results.
const (
	MethodHello    = "hello"    // Hello → Hello
	MethodConnect  = "connect"  // → Account, once it is logged in
	MethodLink     = "link"     // → Account, once a code is scanned, or if one has been
	MethodLogout   = "logout"   // takes the device off the account
	MethodSend     = "send"     // Post
	MethodTyping   = "typing"   // Post, with only To
	MethodDownload = "download" // Ref → File, until the message is acknowledged
	MethodAck      = "ack"      // Ref; WhatsApp offers the message again until then
)

// The notifications, with their params.
const (
	NotifyCode    = "code"    // Code
	NotifyMessage = "message" // Message
	NotifyClosed  = "closed"  // Error; the connection has ended
)

// Hello opens the conversation. The answer has only the program's Version, and
// it opens its store only if that is the gateway's.
type Hello struct {
	Version int    `json:"version"`
	Dir     string `json:"dir,omitempty"`
}

// Account is the linked account.
type Account struct {
	JID  string `json:"jid"`
	Name string `json:"name"`
}

// QRCode is the text of a QR code, which replaces the one before.
type QRCode struct {
	Code string `json:"code"`
}

// Ref names a Message that has not been acknowledged.
type Ref struct {
	Seq int64 `json:"seq"`
}

// Message is a message in a direct chat or a group. A person's JID is that of
// their phone number wherever that is known, and otherwise their LID.
type Message struct {
	Ref
	ID     string    `json:"id"`
	Chat   string    `json:"chat"`
	Sender string    `json:"sender"`
	Name   string    `json:"name,omitempty"`
	FromMe bool      `json:"from_me,omitempty"`
	Time   time.Time `json:"time"`
	// Text is without mentions of the account.
	Text   string `json:"text,omitempty"`
	Quoted string `json:"quoted,omitempty"`
	// Addressed says that it mentions the account, or replies to it.
	Addressed bool `json:"addressed,omitempty"`
	// File has no Data.
	File *File `json:"file,omitempty"`
	// Unsupported marks a kind, such as a poll, that has neither text nor a file.
	Unsupported bool `json:"unsupported,omitempty"`
}

// File is an attachment.
type File struct {
	Name string `json:"name,omitempty"`
	MIME string `json:"mime,omitempty"`
	Size int64  `json:"size,omitempty"`
	Data []byte `json:"data,omitempty"`
}

// Post is a message to be sent: text, or else a file.
type Post struct {
	// ID becomes WhatsApp's id for it.
	ID   string `json:"id,omitempty"`
	To   string `json:"to"`
	Text string `json:"text,omitempty"`
	File *File  `json:"file,omitempty"`
}

// The codes of an Error.
const (
	CodeRefused        = 1 // trying again will not help
	CodeRetryable      = 2 // nothing was done, and another try may work
	CodeUnknownOutcome = 3 // it may have been done
	CodeUnlinked       = 4 // the store has no account, or the phone has logged it out
)

// Error is why a call failed, or the connection ended.
type Error struct {
	Code    int        `json:"code"`
	Message string     `json:"message"`
	Data    RetryAfter `json:"data,omitzero"`
}

func (e *Error) Error() string { return e.Message }

// RetryAfter is how long WhatsApp wants to be left alone.
type RetryAfter struct {
	Seconds int32 `json:"seconds"`
}
