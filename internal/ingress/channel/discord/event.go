package discord

import (
	"encoding/json"
	"regexp"

	"github.com/bwmarrin/discordgo"

	"reins/internal/ingress/channel"
)

// The gateway's opcodes.
const (
	opDispatch       = 0
	opHeartbeat      = 1
	opIdentify       = 2
	opResume         = 6
	opReconnect      = 7
	opInvalidSession = 9
	opHello          = 10
)

// maxDataBytes bounds an event that is kept. A message has at most 4000 characters.
const maxDataBytes = 512 << 10

// event is a frame from the gateway. It has at most one of message, press and ready.
//
// Its parts are not the library's, which refuse a whole message for one component
// of a kind that they do not know, even in the message that it replies to.
type event struct {
	op   int
	seq  int64
	name string

	heartbeatMillis int64
	resumable       bool
	message         *message
	press           *press
	ready           *ready
	// ignored is the reason, if it is to be counted and no more.
	ignored string
}

type user struct {
	ID         string `json:"id"`
	Username   string `json:"username"`
	GlobalName string `json:"global_name,omitempty"`
	Bot        bool   `json:"bot,omitempty"`
	System     bool   `json:"system,omitempty"`
}

type member struct {
	User user   `json:"user"`
	Nick string `json:"nick"`
}

// contents is what a message has in common with one that it forwards.
type contents struct {
	Content     string `json:"content"`
	Attachments []struct {
		Name string `json:"filename"`
		MIME string `json:"content_type"`
		Size int64  `json:"size"`
		URL  string `json:"url"`
	} `json:"attachments"`
}

type message struct {
	contents
	ID       string                `json:"id"`
	Type     discordgo.MessageType `json:"type"`
	Channel  string                `json:"channel_id"`
	Server   string                `json:"guild_id"`
	Author   user                  `json:"author"`
	Member   member                `json:"member"`
	Webhook  string                `json:"webhook_id"`
	Nonce    json.RawMessage       `json:"nonce"`
	Mentions []user                `json:"mentions"`
	Roles    []string              `json:"mention_roles"`
	// RepliesTo is empty if it has been deleted.
	RepliesTo struct {
		Author  user   `json:"author"`
		Content string `json:"content"`
	} `json:"referenced_message"`
	Forwards []struct {
		Message contents `json:"message"`
	} `json:"message_snapshots"`

	pressed bool
}

// press is an interaction.
type press struct {
	ID      string                    `json:"id"`
	Type    discordgo.InteractionType `json:"type"`
	Token   string                    `json:"token"`
	Channel string                    `json:"channel_id"`
	Server  string                    `json:"guild_id"`
	User    user                      `json:"user"`   // in a direct message
	Member  member                    `json:"member"` // in a server
	Data    struct {
		Command string `json:"custom_id"`
	} `json:"data"`
}

func (p *press) message() *message {
	m := &message{ID: p.ID, Channel: p.Channel, Server: p.Server, Author: p.User, Member: p.Member, pressed: true}
	m.Content = p.Data.Command
	if p.Server != "" {
		m.Author = p.Member.User
	}
	return m
}

type ready struct {
	Session string `json:"session_id"`
	URL     string `json:"resume_gateway_url"`
	Bot     user   `json:"user"`
}

var pressToken = regexp.MustCompile(`^[\w-][\w.:=-]*$`)

// parse reads a frame. One that makes no sense comes back as a dispatch to be ignored.
func parse(frame []byte) event {
	var f struct {
		Op   int             `json:"op"`
		Seq  int64           `json:"s"`
		Name string          `json:"t"`
		Data json.RawMessage `json:"d"`
	}
	if json.Unmarshal(frame, &f) != nil || f.Op == opDispatch && (f.Name == "" || len(f.Name) > 100) {
		return event{ignored: channel.Malformed}
	}
	e := event{op: f.Op, seq: f.Seq, name: f.Name}
	switch {
	case f.Op == opHello:
		var hello struct {
			Interval int64 `json:"heartbeat_interval"`
		}
		_ = json.Unmarshal(f.Data, &hello) // the interval is checked where it is used
		e.heartbeatMillis = hello.Interval
	case f.Op == opInvalidSession:
		e.resumable = string(f.Data) == "true"
	case f.Op != opDispatch:
	case f.Name == "MESSAGE_CREATE":
		e.message, e.ignored = parseMessage(f.Data)
	case f.Name == "INTERACTION_CREATE":
		e.press, e.ignored = parsePress(f.Data)
	case f.Name == "READY":
		if r := new(ready); decode(f.Data, r) && r.Session != "" && snowflake.MatchString(r.Bot.ID) {
			e.ready = r
		}
	}
	return e
}

func decode(data []byte, into any) bool {
	return len(data) <= maxDataBytes && json.Unmarshal(data, into) == nil
}

func parseMessage(data []byte) (_ *message, ignored string) {
	m := new(message)
	if !decode(data, m) || !m.hasIDs() {
		return nil, channel.Malformed
	} else if m.Type != discordgo.MessageTypeDefault && m.Type != discordgo.MessageTypeReply {
		return nil, channel.Unsupported
	}
	return m, ""
}

func parsePress(data []byte) (_ *press, ignored string) {
	p := new(press)
	if !decode(data, p) || !p.message().hasIDs() || !pressToken.MatchString(p.Token) {
		return nil, channel.Malformed
	} else if p.Type != discordgo.InteractionMessageComponent {
		return nil, channel.Unsupported
	}
	return p, ""
}

// hasIDs vouches for the ids that become parts of paths and of session keys.
func (m *message) hasIDs() bool {
	return snowflake.MatchString(m.ID) && snowflake.MatchString(m.Channel) && snowflake.MatchString(m.Author.ID) &&
		(m.Server == "" || snowflake.MatchString(m.Server))
}
