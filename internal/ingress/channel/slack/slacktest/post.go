package slacktest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"reins/internal/ingress/channel/channeltest"
)

// Limits, in characters. Slack asks for no more than maxText, and splits or cuts a longer message.
const (
	maxText    = 4000
	maxSection = 3000
	maxLabel   = 75
	maxValue   = 2000
)

var (
	liveMention = regexp.MustCompile(`<[@!]`)
	bareMention = regexp.MustCompile(`(^|\W)@\w`)
)

type textObject struct {
	Type, Text string
	Verbatim   bool
}

type element struct {
	Type     string
	ActionID string `json:"action_id"`
	Value    string
	Text     textObject
}

type block struct {
	Type     string
	Text     textObject
	Elements []element
}

func within(text string, limit int) bool {
	return text != "" && utf8.RuneCountInString(text) <= limit
}

func (f *Fake) postMessage(r *http.Request) object {
	conversation, text := r.FormValue("channel"), r.FormValue("text")
	if personID.MatchString(conversation) {
		conversation = direct(conversation)
	}
	var blocks []block
	var attachments []struct{ Blocks []block }
	switch {
	case json.Unmarshal([]byte(cmp.Or(r.FormValue("blocks"), "[]")), &blocks) != nil:
		return refusal("invalid_blocks_format")
	case json.Unmarshal([]byte(cmp.Or(r.FormValue("attachments"), "[]")), &attachments) != nil:
		return refusal("invalid_attachments")
	case text == "":
		return refusal("no_text")
	case !within(text, maxText):
		return refusal("msg_too_long")
	}
	f.checkMentions(text, slices.Contains([]string{"1", "true"}, r.FormValue("link_names")) || r.FormValue("parse") == "full")
	if strings.Contains(text, "http") && (r.FormValue("unfurl_links") != "false" || r.FormValue("unfurl_media") != "false") {
		f.t.Errorf("Slack would fetch the links in %.200q", text)
	}

	sent, buttons := channeltest.Sent{Text: text, Buttons: map[string]string{}}, map[string]element{}
	if len(blocks) > 0 {
		sent.Text = "" // it is only for notifications
	}
	for _, a := range attachments {
		blocks = append(blocks, a.Blocks...)
	}
	for _, b := range blocks {
		if !valid(b) {
			return refusal("invalid_blocks")
		}
		f.checkMentions(b.Text.Text, !b.Text.Verbatim)
		sent.Text += b.Text.Text
		for _, e := range b.Elements {
			sent.Buttons[e.Text.Text], buttons[e.Text.Text] = e.Value, e
		}
	}
	return f.take(r, conversation, sent, object{"text": text, "buttons": buttons})
}

// checkMentions fails the test if text would notify anybody. parsed says that bare names do.
func (f *Fake) checkMentions(text string, parsed bool) {
	if liveMention.MatchString(text) || parsed && bareMention.MatchString(text) {
		f.t.Errorf("Slack would notify somebody of %.200q", text)
	}
}

func valid(b block) bool {
	if b.Type == "section" {
		return b.Text.Type == "mrkdwn" && within(b.Text.Text, maxSection)
	}
	ids := map[string]bool{}
	for _, e := range b.Elements {
		if e.Type != "button" || e.Text.Type != "plain_text" || !within(e.Text.Text, maxLabel) || !within(e.Value, maxValue) || ids[e.ActionID] {
			return false
		}
		ids[e.ActionID] = true
	}
	return b.Type == "actions" && len(ids) > 0 && len(ids) <= 25
}
