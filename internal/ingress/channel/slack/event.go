package slack

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"reins/internal/ingress/channel"
)

// envelope is one frame from the socket.
type envelope struct {
	Type    string          `json:"type"`
	ID      string          `json:"envelope_id"`
	Payload json.RawMessage `json:"payload"`
	// Reason is set in a disconnect frame, and Connections in a hello frame.
	Reason      string `json:"reason"`
	Connections int    `json:"num_connections"`
}

// event is a message or an app_mention. A mention arrives as both, with the same TS.
type event struct {
	Type     string `json:"type"`
	Subtype  string `json:"subtype"`
	Channel  string `json:"channel"`
	User     string `json:"user"`
	BotID    string `json:"bot_id"`
	Text     string `json:"text"`
	TS       string `json:"ts"`
	ThreadTS string `json:"thread_ts"`
	// ParentUser wrote the thread's first message.
	ParentUser  string `json:"parent_user_id"`
	Files       []file `json:"files"`
	Attachments []struct {
		Text      string `json:"text"`
		IsShare   bool   `json:"is_share"`
		IsMessage bool   `json:"is_msg_unfurl"`
	} `json:"attachments"`

	// id is the message's TS, or the action's timestamp for a button press.
	id string
}

// The types of event. typePress is not Slack's: parsePress gives it to a button's payload.
const (
	typeMessage = "message"
	typeMention = "app_mention"
	typePress   = "press"
)

// newMessageSubtypes are the subtypes that carry a new message. The others are edits, deletions,
// joins and the like.
var newMessageSubtypes = []string{"", "file_share", "thread_broadcast", "me_message", "bot_message"}

var timestampPattern = regexp.MustCompile(`^\d{1,12}\.\d{1,9}$`)

// event parses the envelope's payload, or returns the reason for ignoring it.
func (env envelope) event() (e event, reason string) {
	switch env.Type {
	case "events_api":
		e, reason = parseEvent(env.Payload)
	case "interactive":
		e, reason = parsePress(env.Payload)
	case "":
		reason = channel.Malformed
	default:
		reason = channel.Unsupported
	}
	hasIDs := isConversationID(e.Channel) && (isUserID(e.User) || e.BotID != "")
	hasTimestamps := timestampPattern.MatchString(e.TS) && timestampPattern.MatchString(cmp.Or(e.ThreadTS, e.TS)) && timestampPattern.MatchString(e.id)
	if reason == "" && (!hasIDs || !hasTimestamps) {
		reason = channel.Malformed
	}
	return e, reason
}

func parseEvent(payload []byte) (event, string) {
	var p struct {
		Type  string `json:"type"`
		Event event  `json:"event"`
	}
	// Other kinds of event may use these fields with other types, so the kind is checked before the
	// decoding error.
	err := json.Unmarshal(payload, &p)
	e := p.Event
	e.id = e.TS
	switch kind := cmp.Or(e.Type, p.Type); {
	case kind == "" || kind == "event_callback":
		return e, channel.Malformed
	case kind != typeMessage && kind != typeMention || !slices.Contains(newMessageSubtypes, e.Subtype):
		return e, channel.Unsupported
	case err != nil:
		return e, channel.Malformed
	}
	return e, ""
}

func parsePress(payload []byte) (event, string) {
	var p struct {
		Type          string `json:"type"`
		User, Channel struct {
			ID string `json:"id"`
		}
		Message struct {
			TS       string `json:"ts"`
			ThreadTS string `json:"thread_ts"`
		} `json:"message"`
		Actions []struct {
			ID    string `json:"action_id"`
			Value string `json:"value"`
			TS    string `json:"action_ts"`
		} `json:"actions"`
	}
	if json.Unmarshal(payload, &p) != nil {
		return event{}, channel.Malformed
	}
	if p.Type != "block_actions" || len(p.Actions) == 0 || !strings.HasPrefix(p.Actions[0].ID, actionPrefix) {
		return event{}, channel.Unsupported
	}
	return event{
		Type: typePress, Channel: p.Channel.ID, User: p.User.ID, Text: p.Actions[0].Value,
		TS: p.Message.TS, ThreadTS: p.Message.ThreadTS, id: p.Actions[0].TS,
	}, ""
}

func (e event) isDirect() bool { return strings.HasPrefix(e.Channel, "D") }

// inThread reports whether the message is a reply in a thread. A thread's first message is not.
func (e event) inThread() bool { return e.ThreadTS != "" && e.ThreadTS != e.TS }

// time returns the event's time, which its id gives in Unix seconds.
func (e event) time() time.Time {
	seconds, _ := strconv.ParseFloat(e.id, 64)
	return time.UnixMilli(int64(seconds * 1000))
}

// forwardedText returns the text of a message that this one forwards or links to.
func (e event) forwardedText() string {
	for _, a := range e.Attachments {
		if a.IsShare || a.IsMessage {
			return a.Text
		}
	}
	return ""
}
