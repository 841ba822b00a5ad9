// Package imessage is the adapter for iMessage. It runs `imsg rpc`, which reads the Messages
// database on a Mac and sends through the Messages app.
package imessage

import (
	"cmp"
	"context"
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

const installHint = "on a Mac, run `brew install steipete/tap/imsg`, or give its path in channels.imessage.command"

// Settings are channels.imessage in the config file.
type Settings struct {
	channel.Rules
	// Command starts `imsg rpc`.
	Command []string `json:"command"`
	// Mention is the word that addresses the agent in a group: @reins by default.
	Mention string `json:"mention"`
	// SMS also accepts SMS and RCS messages, although their senders can be forged.
	SMS bool `json:"sms"`
	// AttachmentsDir is the only folder from which received files are read.
	AttachmentsDir string `json:"attachments_dir"`
}

// Secrets implements channel.Config.
func (s Settings) Secrets() []string { return nil }

// Open implements channel.Config.
func (s Settings) Open(env channel.Env) (channel.Adapter, error) {
	command, err := stdio.CommandOrDefault(s.Command, "imsg", "rpc")
	if err != nil {
		return nil, err
	}
	if s.AttachmentsDir != "" && !filepath.IsAbs(s.AttachmentsDir) {
		return nil, run.BadField("attachments_dir", "must be an absolute path; leave it out for ~/Library/Messages")
	}
	home, _ := os.UserHomeDir() // without a home folder, no attachment can be read
	word := regexp.QuoteMeta(strings.ToValidUTF8(cmp.Or(strings.TrimSpace(s.Mention), "@reins"), ""))
	return &adapter{
		program: stdio.Program{Command: command, Install: installHint}, state: env.State, allowSMS: s.SMS,
		mention:        regexp.MustCompile(`(?i)(^|\s)` + word + `(?:[,:]?(?:\s+|$)|([.!?]+(?:\s|$)))`),
		attachmentsDir: cmp.Or(s.AttachmentsDir, filepath.Join(home, "Library", "Messages")), outgoingDir: filepath.Join(env.Dir, "outgoing"),
	}, nil
}

type adapter struct {
	program                     stdio.Program
	state                       channel.StateStore
	allowSMS                    bool
	mention                     *regexp.Regexp // captures what comes before and after the word
	attachmentsDir, outgoingDir string         // the folders of received files and of files being sent
	// connected is the process that Listen has subscribed with, if any.
	connected atomic.Pointer[stdio.Process]
}

// Traits implements channel.Adapter.
func (*adapter) Traits() channel.Traits {
	return channel.Traits{
		Label: "iMessage", Format: markup.Format{Syntax: markup.Plain, Limit: 4000}, Personal: true, Echoes: true,
		ParsePerson: parsePerson, ParseGroup: parseGroup, ParseTarget: parseTarget, DirectTarget: func(person string) string { return person },
	}
}

// The prefixes of a target that names a chat.
const (
	chatIDPrefix   = "chat_id:"
	chatGUIDPrefix = "chat_guid:"
)

var (
	phonePattern     = regexp.MustCompile(`^\+[1-9]\d{2,14}$`)
	emailPattern     = regexp.MustCompile(`^[^@\s:]+@[^@\s:]+\.[^@\s:]+$`)
	chatGUIDPattern  = regexp.MustCompile(`^\w+;[+-];\S+$`)
	phonePunctuation = strings.NewReplacer(" ", "", "-", "", "(", "", ")", "", ".", "")
)

// parsePerson refuses names and local numbers, because imsg would guess whom they mean.
func parsePerson(text string) (string, error) {
	handle := strings.TrimPrefix(strings.ToLower(text), "imessage:")
	if number := phonePunctuation.Replace(handle); phonePattern.MatchString(number) {
		return number, nil
	} else if emailPattern.MatchString(handle) {
		return handle, nil
	}
	return "", fmt.Errorf("%.80q is not an iMessage handle: use an e-mail address, or a number with its country code, like +15550100001", text)
}

func parseGroup(text string) (string, error) {
	if digits, ok := strings.CutPrefix(text, chatIDPrefix); ok {
		if id, err := strconv.ParseInt(digits, 10, 64); err == nil && id > 0 {
			return chatIDPrefix + strconv.FormatInt(id, 10), nil
		}
	} else if guid, ok := strings.CutPrefix(text, chatGUIDPrefix); ok && chatGUIDPattern.MatchString(guid) {
		return text, nil
	}
	return "", fmt.Errorf("%.80q is not an iMessage chat: use chat_id:N or chat_guid:G, with an id or guid that `imsg chats --json` lists", text)
}

func parseTarget(text string) (string, error) {
	if strings.HasPrefix(text, "chat_") && !emailPattern.MatchString(text) {
		return parseGroup(text)
	}
	handle, err := parsePerson(text)
	if err != nil {
		return "", fmt.Errorf("%w, or else chat_id:N or chat_guid:G", err)
	}
	return handle, nil
}

// Probe implements channel.Prober.
func (a *adapter) Probe(context.Context) (string, error) {
	path, err := a.program.LookPath()
	return path + " is installed", err
}
