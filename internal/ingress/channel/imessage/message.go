package imessage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"reins/internal/ingress/channel"
)

// row is a message in the Messages database, as imsg reports it.
type row struct {
	ID         int64     `json:"id"`
	GUID       string    `json:"guid"`
	ChatID     int64     `json:"chat_id"`
	ChatGUID   string    `json:"chat_guid"`
	InGroup    bool      `json:"is_group"`
	Sender     string    `json:"sender"`
	SenderName string    `json:"sender_name"`
	FromMe     bool      `json:"is_from_me"`
	Text       string    `json:"text"`
	CreatedAt  time.Time `json:"created_at"`
	// Thread is the GUID of the first message of the thread, if the message is a reply.
	Thread      string       `json:"thread_originator_guid"`
	IsReaction  bool         `json:"is_reaction"`
	Attachments []attachment `json:"attachments"`
}

// attachment is a received file. imsg's source calls its path original_path, and imsg's manual
// calls it path.
type attachment struct {
	Name         string `json:"transfer_name"`
	MIME         string `json:"mime_type"`
	OriginalPath string `json:"original_path"`
	Path         string `json:"path"`
}

// text returns the message's text without the placeholder characters of attachments.
func (r row) text() string { return strings.TrimSpace(strings.ReplaceAll(r.Text, "\uFFFC", "")) }

// translate converts a row to a Message, or returns the reason for ignoring the row.
func (a *adapter) translate(r row) (m channel.Message, reason string) {
	service, _, _ := strings.Cut(r.ChatGUID, ";")
	from, err := parsePerson(r.Sender)
	if r.FromMe { // Sender then holds the recipient, or nothing
		from, err = "me", nil
	}
	switch {
	case r.ChatID <= 0, r.CreatedAt.IsZero():
		return m, channel.Malformed
	case r.IsReaction:
		return m, channel.Unsupported
	case !a.allowSMS && (service == "SMS" || service == "RCS"):
		return m, textMessage
	case err != nil:
		return m, noHandle
	}
	// Replies go to the GUID, because a recreated database may give the numeric id to another chat.
	names := []string{chatIDPrefix + strconv.FormatInt(r.ChatID, 10)}
	if chatGUIDPattern.MatchString(r.ChatGUID) {
		names = []string{chatGUIDPrefix + r.ChatGUID, names[0]}
	}
	m = channel.Message{
		ID: cmp.Or(r.GUID, strconv.FormatInt(r.ID, 10)), Chat: channel.Address{To: names[0]},
		From: channel.Person{ID: from, Name: r.SenderName}, Time: r.CreatedAt, Text: r.text(), FromSelf: r.FromMe,
	}
	if r.InGroup || strings.Contains(r.ChatGUID, ";+;") {
		m.Groups = names
		m.Addressed = a.mention.MatchString(m.Text)
		m.Text = strings.TrimSpace(a.mention.ReplaceAllString(m.Text, "$1$2"))
	}
	for _, file := range r.Attachments {
		path := cmp.Or(file.OriginalPath, file.Path)
		if name := cmp.Or(file.Name, filepath.Base(path)); !strings.HasSuffix(name, ".pluginPayloadAttachment") { // a link's preview
			open := func(context.Context) (io.ReadCloser, error) { return a.openAttachment(path) }
			m.Files = append(m.Files, channel.Attachment{Name: name, MIME: file.MIME, Open: open})
		}
	}
	return m, ""
}

// openAttachment opens a received file, and refuses any path outside attachments_dir.
func (a *adapter) openAttachment(path string) (io.ReadCloser, error) {
	inside, err := filepath.Rel(a.attachmentsDir, path)
	if path != "" && (err != nil || !filepath.IsLocal(inside)) {
		return nil, errors.New("it is outside attachments_dir")
	}
	file, err := os.OpenInRoot(a.attachmentsDir, inside)
	switch {
	case err == nil:
		return file, nil
	case path == "", errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("it has not been downloaded to this Mac")
	case errors.Is(err, fs.ErrPermission):
		return nil, errors.New("the gateway lacks Full Disk Access")
	}
	return nil, fmt.Errorf("it could not be read: %w", errors.Unwrap(err))
}
