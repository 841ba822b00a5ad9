package slack

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/markup"
)

const (
	maxSection = 3000
	// statusLasts is how long Slack shows a thread's status if no message follows.
	statusLasts = 2 * time.Minute
	// actionPrefix marks the gateway's own buttons.
	actionPrefix = "reins-"
)

// Send implements channel.Adapter.
func (a *adapter) Send(ctx context.Context, p channel.Post) (string, error) {
	conversation, err := a.conversation(ctx, p.To)
	if err != nil {
		return "", channel.Harmless(classify(err))
	}
	if p.File != nil {
		return a.upload(ctx, conversation, p.Thread, p.File)
	}
	// With no link_names, a bare @name or @channel stays text.
	options := []slack.MsgOption{slack.MsgOptionText(p.Text, false), slack.MsgOptionDisableLinkUnfurl(), slack.MsgOptionDisableMediaUnfurl()}
	if p.Thread != "" {
		options = append(options, slack.MsgOptionTS(p.Thread))
	}
	if len(p.Buttons) > 0 {
		options = append(options, withButtons(p))
	}
	_, ts, err := a.api.PostMessageContext(ctx, conversation, options...)
	if err == nil && ts == "" {
		err = errors.New("the answer from Slack names no message")
	}
	return ts, classify(err)
}

// withButtons puts a post's buttons under its text. A message with blocks shows
// only those, so the text becomes a section. One that is too long for that stays
// the message's own, and the buttons go in an attachment.
func withButtons(p channel.Post) slack.MsgOption {
	var buttons []slack.BlockElement
	for i, b := range p.Buttons {
		label := &slack.TextBlockObject{Type: slack.PlainTextType, Text: b.Label}
		buttons = append(buttons, slack.NewButtonBlockElement(actionPrefix+strconv.Itoa(i), b.Command, label))
	}
	actions := slack.NewActionBlock("", buttons...)
	if markup.Length(p.Text) > maxSection {
		return slack.MsgOptionAttachments(slack.Attachment{Blocks: slack.Blocks{BlockSet: []slack.Block{actions}}})
	}
	// A section that is not verbatim makes a live mention of a bare @here.
	text := &slack.TextBlockObject{Type: slack.MarkdownType, Text: p.Text, Verbatim: true}
	return slack.MsgOptionBlocks(slack.NewSectionBlock(text, nil, nil), actions)
}

// conversation returns the id of a target's conversation.
func (a *adapter) conversation(ctx context.Context, to string) (string, error) {
	person, direct := strings.CutPrefix(to, toUser)
	if !direct {
		return strings.TrimPrefix(to, toChannel), nil
	}
	if id, ok := a.directs.Get(person); ok {
		return id, nil
	}
	opened, _, _, err := a.api.OpenConversationContext(ctx, &slack.OpenConversationParameters{Users: []string{person}})
	if err != nil {
		return "", err
	}
	if opened == nil || opened.ID == "" {
		return "", errors.New("the answer from Slack names no conversation")
	}
	a.directs.Set(person, opened.ID)
	return opened.ID, nil
}

// Typing implements channel.Adapter. All that Slack offers an app is a status in
// a thread. It is taken down when ctx ends, in case no reply comes to do so.
func (a *adapter) Typing(ctx context.Context, to channel.Address) error {
	if to.Thread == "" {
		return nil
	}
	err := a.setStatus(ctx, to, "is typing…")
	if err == nil {
		context.AfterFunc(ctx, func() { _ = a.setStatus(ctx, to, "") })
	}
	return err
}

// setStatus outlasts ctx, so that it is known whether a status is up.
func (a *adapter) setStatus(ctx context.Context, to channel.Address, status string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	conversation, err := a.conversation(ctx, to.To)
	if err == nil {
		err = a.api.SetAssistantThreadsStatusContext(ctx, slack.AssistantThreadsSetStatusParameters{ChannelID: conversation, ThreadTS: to.Thread, Status: status})
	}
	return classify(err)
}
