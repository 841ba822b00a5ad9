// Package imessage is the adapter for iMessage, by way of `imsg rpc`, which reads
// the database of Messages on a Mac and has Messages send.
package imessage

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/markup"
	"reins/internal/ingress/channel/stdio"
)

const install = "on a Mac, run `brew install steipete/tap/imsg`, or give its path in channels.imessage.command"

// Settings are channels.imessage in the config file.
type Settings struct {
	channel.Rules
	// Command starts `imsg rpc`.
	Command []string `json:"command"`
	// Mention is the word that addresses the agent in a group: @reins by default.
	Mention string `json:"mention"`
	// SMS takes text messages too, though their senders can be forged.
	SMS bool `json:"sms"`
	// AttachmentsDir is the only folder from which received files are read.
	AttachmentsDir string `json:"attachments_dir"`
}

// Secrets implements channel.Config.
func (s Settings) Secrets() []string { return nil }

// Open implements channel.Config.
func (s Settings) Open(env channel.Env) (channel.Adapter, error) {
	command, err := stdio.Command(s.Command, "imsg", "rpc")
	if err != nil {
		return nil, err
	}
	if s.AttachmentsDir != "" && !filepath.IsAbs(s.AttachmentsDir) {
		return nil, run.BadField("attachments_dir", "must be an absolute path; leave it out for ~/Library/Messages")
	}
	home, _ := os.UserHomeDir() // without one, no file is taken
	word := regexp.QuoteMeta(strings.ToValidUTF8(cmp.Or(strings.TrimSpace(s.Mention), "@reins"), ""))
	return &adapter{
		program: stdio.Program{Command: command, Install: install}, notes: env.State, sms: s.SMS,
		mention:  regexp.MustCompile(`(?i)(^|\s)` + word + `(?:[,:]?(?:\s+|$)|([.!?]+(?:\s|$)))`),
		incoming: cmp.Or(s.AttachmentsDir, filepath.Join(home, "Library", "Messages")), outgoing: filepath.Join(env.Dir, "outgoing"),
	}, nil
}

type adapter struct {
	program            stdio.Program
	notes              channel.StateStore
	sms                bool
	mention            *regexp.Regexp // captures what comes before and after the word
	incoming, outgoing string         // folders of files
	// connected is the process that Listen has subscribed with, if any.
	connected atomic.Pointer[stdio.Process]
}

func (a *adapter) Traits() channel.Traits {
	return channel.Traits{
		Label: "iMessage", Format: markup.Format{Syntax: markup.Plain, Limit: 4000}, Personal: true, Echoes: true,
		Person: person, Group: chat, Target: target, Direct: func(person string) string { return person },
	}
}

const (
	byID   = "chat_id:"
	byGUID = "chat_guid:"
)

var (
	phone       = regexp.MustCompile(`^\+[1-9]\d{2,14}$`)
	email       = regexp.MustCompile(`^[^@\s:]+@[^@\s:]+\.[^@\s:]+$`)
	chatGUID    = regexp.MustCompile(`^\w+;[+-];\S+$`)
	punctuation = strings.NewReplacer(" ", "", "-", "", "(", "", ")", "", ".", "")
)

// person takes no name and no local number, at which imsg would guess.
func person(text string) (string, error) {
	handle := strings.TrimPrefix(strings.ToLower(text), "imessage:")
	if number := punctuation.Replace(handle); phone.MatchString(number) {
		return number, nil
	} else if email.MatchString(handle) {
		return handle, nil
	}
	return "", fmt.Errorf("%.80q is not an iMessage handle: use an e-mail address, or a number with its country code, like +15550100001", text)
}

func chat(text string) (string, error) {
	if digits, ok := strings.CutPrefix(text, byID); ok {
		if id, err := strconv.ParseInt(digits, 10, 64); err == nil && id > 0 {
			return byID + strconv.FormatInt(id, 10), nil
		}
	} else if guid, ok := strings.CutPrefix(text, byGUID); ok && chatGUID.MatchString(guid) {
		return text, nil
	}
	return "", fmt.Errorf("%.80q is not an iMessage chat: use chat_id:N or chat_guid:G, with an id or guid that `imsg chats --json` lists", text)
}

func target(text string) (string, error) {
	if strings.HasPrefix(text, "chat_") && !email.MatchString(text) {
		return chat(text)
	}
	handle, err := person(text)
	if err != nil {
		return "", fmt.Errorf("%w, or else chat_id:N or chat_guid:G", err)
	}
	return handle, nil
}
