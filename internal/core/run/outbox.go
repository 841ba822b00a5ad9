package run

import (
	"slices"
	"strings"
	"time"

	"reins/internal/core/session"
)

// OutboxMessage is a row of the outbox: something to be said in a chat, in as many
// messages as it takes. Those for one chat are sent in order.
type OutboxMessage struct {
	ID string
	// RunID is set if the letter is a run's reply, whose Delivery follows it.
	RunID   string
	Channel session.Channel
	To      string
	State   session.DeliveryState
	Contents
	DeliveryProgress
	// CreatedAt is when it was written, or last retried by hand.
	CreatedAt, DueAt time.Time
}

// Contents is what a letter says. It is dropped once that has arrived.
type Contents struct {
	Thread string     `json:"thread,omitempty"`
	Text   string     `json:"text,omitempty"` // Markdown
	Files  []FileInfo `json:"files,omitempty"`
	// FilesOf is the id of the session, or else of the letter, that keeps the files.
	FilesOf string `json:"files_of,omitempty"`
	// Approval is the id of the approval that the letter asks for.
	Approval string `json:"approval,omitempty"`
}

// DeliveryProgress is how far a letter has come.
type DeliveryProgress struct {
	// Done counts the messages that are dealt with. The next three fields are about
	// the one after them.
	Done int `json:"done,omitempty"`
	// Sending is stored before a send, and cleared once its outcome is known.
	Sending bool `json:"sending,omitempty"`
	// Doubts counts the sends whose outcome never was, the first of them at Since.
	Doubts int       `json:"doubts,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	// Unsure says that some message may have arrived twice, or not at all.
	Unsure bool `json:"unsure,omitempty"`

	Failures  int    `json:"failures,omitempty"` // in a row
	Error     string `json:"error,omitempty"`
	MessageID string `json:"message_id,omitempty"` // the service's, for the latest message
}

// NewOutboxMessage makes a letter that is due.
func NewOutboxMessage(channel session.Channel, to string, contents Contents) OutboxMessage {
	now := Now()
	return OutboxMessage{ID: NewID(), Channel: channel, To: to, State: session.DeliveryPending, Contents: contents, CreatedAt: now, DueAt: now}
}

// Delivery is how the letter stands.
func (l OutboxMessage) Delivery() *session.Delivery {
	return &session.Delivery{ID: l.ID, State: l.State, To: l.To, Error: l.Error}
}

// Silence is what an agent says to have nothing sent.
const Silence = "NO_REPLY"

// Reply returns what the chat of an ended run is to be told, if anything. The
// cause of a failure is told only in a chat that the owner alone reads.
func (r Run) Reply() (c Contents, some bool) {
	c.Thread = r.Route.Thread
	toOwner := r.From.Owner && !r.From.InGroup || r.Route.Mode == session.Implicit && r.Route.BestEffort
	switch {
	case r.State == Succeeded:
		c.Files = r.Files
		c.FilesOf = r.SessionID
		if !slices.Contains([]string{"", Silence, "HEARTBEAT_OK"}, strings.Trim(r.Output, " \t\r\n.*`")) {
			c.Text = r.Output
		}
	case r.Source == SourceCron: // the clock decides which failures are worth a message
	case r.State == Failed && (toOwner || r.Error.Code == CodeRateLimited):
		c.Text = "That failed: " + OneLine(r.Error.Message, 500)
	case r.State == Failed:
		c.Text = "Sorry, that failed (" + strings.ReplaceAll(string(r.Error.Code), "_", " ") + ")."
	}
	return c, c.Text != "" || len(c.Files) > 0
}
