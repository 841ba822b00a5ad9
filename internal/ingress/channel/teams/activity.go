package teams

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"reins/internal/ingress/channel"
)

// activity is what Teams posts.
type activity struct {
	Type, ID, Name, Timestamp string
	ChannelID, ServiceURL     string
	ReplyToID                 string
	From                      struct{ ID, Name, AADObjectID, Role string }
	Conversation              struct{ ID, ConversationType, TenantID string }
	ChannelData               struct{ Tenant, Team identified }
	Text                      string
	Entities                  []entity
	Attachments               []attachment[json.RawMessage]
	// Value is what a pressed button carries.
	Value json.RawMessage
}

type identified struct {
	ID string `json:"id"`
}

type entity struct {
	Type, Text  string
	Mentioned   identified
	QuotedReply struct{ SenderID, Preview string }
}

type attachment[T any] struct {
	ContentType string `json:"contentType"`
	ContentURL  string `json:"contentUrl,omitempty"`
	Name        string `json:"name,omitempty"`
	Content     T      `json:"content,omitempty"`
}

func parseActivity(data []byte) (act activity, err error) {
	if err := json.Unmarshal(data, &act); err != nil {
		return act, err
	}
	act.ServiceURL = strings.TrimRight(act.ServiceURL, "/")
	switch {
	case act.Type == "" || !opaque.MatchString(act.Conversation.ID):
		return act, errors.New("an activity with no type or conversation")
	case !opaque.MatchString(act.ServiceURL) || strings.ContainsAny(act.ServiceURL, "?#"):
		return act, errors.New("an activity with no usable serviceUrl")
	case act.Type == "message" && (act.ID == "" || !opaque.MatchString(act.From.ID)):
		return act, errors.New("a message with no id or sender")
	}
	return act, nil
}

func (act activity) tenant() string {
	return strings.ToLower(cmp.Or(act.ChannelData.Tenant.ID, act.Conversation.TenantID))
}

// chat is the conversation's id without its thread.
func (act activity) chat() string {
	id, _, _ := strings.Cut(act.Conversation.ID, threadMark)
	return id
}

func (act activity) address() channel.Address {
	id, thread, _ := strings.Cut(act.Conversation.ID, threadMark)
	return channel.Address{To: toConversation + id, Thread: thread}
}

// isPersonal errs towards a group, where less is told and granted.
func (act activity) isPersonal() bool {
	kind := act.Conversation.ConversationType
	return kind == "personal" || kind == "" && strings.HasPrefix(act.Conversation.ID, personalPrefix)
}

// sender goes by the object id, which anonymous guests of a meeting lack.
func (act activity) sender() channel.Person {
	if !guid.MatchString(act.From.AADObjectID) {
		return channel.Person{ID: act.From.ID, Name: act.From.Name}
	}
	return channel.Person{ID: strings.ToLower(act.From.AADObjectID), Aliases: []string{act.From.ID}, Name: act.From.Name}
}

var (
	mentionTag = regexp.MustCompile(`<at(?: [^<>]*)?>([^<>]*)</at>`)
	quoteTag   = regexp.MustCompile(`<quoted messageId="[^"]*" ?/>`)
)

func (a *adapter) message(act activity) channel.Message {
	m := channel.Message{ID: act.ID, Chat: act.address(), From: act.sender(), Text: act.Text, Files: a.files(act)}
	m.Time, _ = time.Parse(time.RFC3339, act.Timestamp) // the hub fills in a missing one
	m.Own, m.Bot = a.isSelf(act.From.ID), strings.HasPrefix(act.From.ID, botPrefix) || act.From.Role == "bot"
	if !act.isPersonal() {
		m.Groups, m.Follows = []string{act.chat()}, m.Chat.Thread != ""
		// A team's first channel has the team's own id.
		if team := act.ChannelData.Team.ID; team != "" && team != act.chat() {
			m.Groups = append(m.Groups, team)
		}
	}
	for _, e := range act.Entities {
		switch {
		case e.Type == "mention" && a.isSelf(e.Mentioned.ID):
			m.Addressed, m.Text = true, strings.Replace(m.Text, e.Text, "", 1)
		case e.Type == "quotedReply":
			m.Addressed, m.Quoted = m.Addressed || a.isSelf(e.QuotedReply.SenderID), cmp.Or(m.Quoted, e.QuotedReply.Preview)
		}
	}
	m.Text = mentionTag.ReplaceAllString(quoteTag.ReplaceAllString(m.Text, ""), "@$1")
	m.Text = strings.TrimSpace(strings.ReplaceAll(m.Text, "&nbsp;", " "))

	var pressed press
	if json.Unmarshal(act.Value, &pressed) == nil && pressed.Command != "" {
		m.Addressed, m.Text = true, pressed.Command
	}
	return m
}

// isSelf takes any prefix, since a quotation does not always give the bot its own.
func (a *adapter) isSelf(id string) bool {
	return strings.EqualFold(id[strings.LastIndexByte(id, ':')+1:], a.settings.AppID)
}

// files leaves out cards, and the copy of the text as HTML.
func (a *adapter) files(act activity) (files []channel.Attachment) {
	for _, given := range act.Attachments {
		file := channel.Attachment{Name: given.Name}
		switch kind := strings.ToLower(given.ContentType); {
		case kind == "application/vnd.microsoft.teams.file.download.info":
			var content struct{ DownloadURL string }
			_ = json.Unmarshal(given.Content, &content) // no address is in no drive
			file.Open = func(ctx context.Context) (io.ReadCloser, error) {
				if !a.hosts.isDrive(content.DownloadURL) {
					return nil, errElsewhere
				}
				return channel.Download(ctx, a.downloads, content.DownloadURL, nil)
			}
		case given.ContentURL != "":
			major, _, _ := strings.Cut(kind, "/")
			file.Name = cmp.Or(file.Name, major)
			file.Open = func(ctx context.Context) (io.ReadCloser, error) {
				if !a.hosts.isConnector(given.ContentURL) {
					return nil, errors.New("it is only a link, which a bot cannot open")
				}
				return channel.Download(ctx, a.downloads, given.ContentURL, http.Header{"Authorization": {a.bearer()}})
			}
		default:
			continue
		}
		files = append(files, file)
	}
	return files
}
