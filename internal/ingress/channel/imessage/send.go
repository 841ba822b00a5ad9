package imessage

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

// sending has one of To, ChatID and ChatGUID.
type sending struct {
	To       string `json:"to,omitempty"`
	Service  string `json:"service,omitempty"`
	ChatID   int64  `json:"chat_id,omitempty"`
	ChatGUID string `json:"chat_guid,omitempty"`
	Text     string `json:"text,omitempty"`
	File     string `json:"file,omitempty"`
}

func (a *adapter) Send(ctx context.Context, p channel.Post) (id string, err error) {
	s := sending{Text: p.Text}
	if digits, ok := strings.CutPrefix(p.To, byID); ok {
		s.ChatID, _ = strconv.ParseInt(digits, 10, 64) // target has checked it
	} else if guid, ok := strings.CutPrefix(p.To, byGUID); ok {
		s.ChatGUID = guid
	} else if s.To, s.Service = p.To, "imessage"; a.sms {
		s.Service = "auto"
	}
	if p.File != nil {
		dir := filepath.Join(a.outgoing, p.Key)
		defer func() { _ = os.RemoveAll(dir) }() // imsg gives Messages a copy
		s.File, err = stage(dir, p.File)
		if err != nil {
			return "", channel.Harmless(err)
		}
	}
	var sent struct {
		GUID string `json:"guid"` // if imsg saw the row in time
	}
	if err := call(ctx, a.connected.Load(), "send", s, &sent); err != nil {
		return "", sendFault(err)
	}
	return sent.GUID, nil
}

// stage writes a file under the name that its recipient will see.
func stage(dir string, f *run.File) (path string, err error) {
	path, err = filepath.Abs(filepath.Join(dir, filepath.Base(f.Name)))
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return path, os.WriteFile(path, f.Data, 0o600)
}

// Typing does nothing. imsg can show it only with System Integrity Protection off.
func (a *adapter) Typing(context.Context, channel.Address) error { return nil }
