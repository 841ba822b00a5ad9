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

// row is a message in the database of Messages, as imsg reports it.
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
	// Thread is the GUID of the first message of the thread that it replies in.
	Thread      string       `json:"thread_originator_guid"`
	IsReaction  bool         `json:"is_reaction"`
	Attachments []attachment `json:"attachments"`
}

// attachment has two names for its path: imsg's source has one, and its manual the other.
type attachment struct {
	Name         string `json:"transfer_name"`
	MIME         string `json:"mime_type"`
	OriginalPath string `json:"original_path"`
	Path         string `json:"path"`
}

// text drops the character that stands for each attachment.
func (r row) text() string { return strings.TrimSpace(strings.ReplaceAll(r.Text, "\uFFFC", "")) }

// translate gives a reason if there is no message to be made.
func (a *adapter) translate(r row) (m channel.Message, reason string) {
	service, _, _ := strings.Cut(r.ChatGUID, ";")
	from, err := person(r.Sender)
	if r.FromMe { // its sender is whom it went to, or nobody
		from, err = "me", nil
	}
	switch {
	case r.ChatID <= 0, r.CreatedAt.IsZero():
		return m, channel.Malformed
	case r.IsReaction:
		return m, channel.Unsupported
	case !a.sms && (service == "SMS" || service == "RCS"):
		return m, textMessage
	case err != nil:
		return m, noHandle
	}
	// The GUID comes first, since an id may be another chat's in a new database.
	names := []string{byID + strconv.FormatInt(r.ChatID, 10)}
	if chatGUID.MatchString(r.ChatGUID) {
		names = []string{byGUID + r.ChatGUID, names[0]}
	}
	m = channel.Message{
		ID: cmp.Or(r.GUID, strconv.FormatInt(r.ID, 10)), Chat: channel.Address{To: names[0]},
		From: channel.Person{ID: from, Name: r.SenderName}, Time: r.CreatedAt, Text: r.text(), Own: r.FromMe,
	}
	if r.InGroup || strings.Contains(r.ChatGUID, ";+;") {
		m.Groups, m.Addressed = names, a.mention.MatchString(m.Text)
		m.Text = strings.TrimSpace(a.mention.ReplaceAllString(m.Text, "$1$2"))
	}
	for _, file := range r.Attachments {
		path := cmp.Or(file.OriginalPath, file.Path)
		if name := cmp.Or(file.Name, filepath.Base(path)); !strings.HasSuffix(name, ".pluginPayloadAttachment") { // a link's preview
			m.Files = append(m.Files, channel.Attachment{Name: name, MIME: file.MIME, Open: func(context.Context) (io.ReadCloser, error) { return a.open(path) }})
		}
	}
	return m, ""
}

// open reads a received file, and none of the machine's others.
func (a *adapter) open(path string) (io.ReadCloser, error) {
	inside, err := filepath.Rel(a.incoming, path)
	if path != "" && (err != nil || !filepath.IsLocal(inside)) {
		return nil, errors.New("it is outside attachments_dir")
	}
	file, err := os.OpenInRoot(a.incoming, inside)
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
