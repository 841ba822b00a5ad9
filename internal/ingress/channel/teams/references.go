package teams

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"reins/internal/ingress/channel"
)

// reference is how a target is reached. It is kept in the notes, under the target.
type reference struct {
	// ServiceURL is the connector, with its region.
	ServiceURL string `json:"service_url"`
	Tenant     string `json:"tenant,omitempty"`
	// Conversation is empty for a person who has no chat with the bot yet.
	Conversation string `json:"conversation,omitempty"`
	Personal     bool   `json:"personal,omitempty"`
	// Member is a person's 29: id, which reaches them even if they have not installed the app.
	Member string `json:"member,omitempty"`
}

// noteName has the app's id, since another bot has other conversations.
func (a *adapter) noteName(target string) string { return a.settings.AppID + "/" + target }

// recall returns nothing of a reference that the settings no longer allow.
func (a *adapter) recall(ctx context.Context, target string) (ref reference, err error) {
	note, err := a.notes.Get(ctx, a.noteName(target))
	if err != nil || json.Unmarshal([]byte(note), &ref) != nil || !a.hosts.isConnector(ref.ServiceURL) || !a.hears(ref.Tenant) {
		return reference{}, err
	}
	return ref, nil
}

// keep writes only what has changed.
func (a *adapter) keep(ctx context.Context, target string, ref reference) error {
	if old, err := a.recall(ctx, target); err != nil || old == ref {
		return err
	}
	note, err := json.Marshal(ref)
	if err != nil {
		return err
	}
	return a.notes.Set(ctx, a.noteName(target), string(note))
}

// remember keeps the way back to an activity's conversation, and to its sender.
func (a *adapter) remember(ctx context.Context, act activity) error {
	ref := reference{ServiceURL: act.ServiceURL, Tenant: act.tenant(), Conversation: act.chat(), Personal: act.isPersonal()}
	// Only a message shows whose a chat is: an installation may be from an administrator.
	if err := a.keep(ctx, toConversation+ref.Conversation, ref); err != nil || act.Type != "message" {
		return err
	}
	ref.Member = act.From.ID
	if !ref.Personal {
		ref.Conversation = ""
	}
	from := act.sender()
	for _, id := range append(from.Aliases, from.ID) {
		old, err := a.recall(ctx, toUser+id)
		if err == nil && (ref.Personal || old.Conversation == "") {
			err = a.keep(ctx, toUser+id, ref)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// resolve returns the reference for an address, with the thread in its Conversation.
func (a *adapter) resolve(ctx context.Context, to channel.Address) (ref reference, err error) {
	target, thread, _ := strings.Cut(to.To, threadMark)
	if id, ok := strings.CutPrefix(target, toConversation); ok {
		ref = reference{ServiceURL: a.settings.APIURL, Tenant: a.settings.TenantID, Conversation: id, Personal: strings.HasPrefix(id, personalPrefix)}
	} else if ref, err = a.chatWith(ctx, target); err != nil {
		return ref, err
	}
	// The conversation's own word on its region is the latest.
	heard, err := a.recall(ctx, toConversation+ref.Conversation)
	ref = cmp.Or(heard, ref)
	thread = cmp.Or(to.Thread, thread)
	if thread != "" {
		ref.Conversation += threadMark + thread
	}
	return ref, err
}

// chatWith opens a chat with a person who has none.
func (a *adapter) chatWith(ctx context.Context, target string) (reference, error) {
	ref, err := a.recall(ctx, target)
	if err != nil || ref.Conversation != "" {
		return ref, err
	}
	ref.ServiceURL, ref.Tenant, ref.Personal = cmp.Or(ref.ServiceURL, a.settings.APIURL), cmp.Or(ref.Tenant, a.settings.TenantID), true
	ref.Conversation, err = a.openChat(ctx, ref, cmp.Or(ref.Member, strings.TrimPrefix(target, toUser)))
	if err != nil {
		return ref, err
	}
	return ref, a.keep(ctx, target, ref)
}

// openChat may be repeated: Teams has one chat for a bot and a person.
func (a *adapter) openChat(ctx context.Context, ref reference, person string) (string, error) {
	if ref.Tenant == "" {
		return "", channel.Refused("a chat cannot be opened with somebody whose tenant is not known: set tenant_id, or have them write to the bot first")
	}
	id, err := a.call(ctx, http.MethodPost, ref.ServiceURL+"/v3/conversations", struct {
		Bot         identified   `json:"bot"`
		Members     []identified `json:"members"`
		TenantID    string       `json:"tenantId"`
		ChannelData channelData  `json:"channelData"`
	}{identified{a.botID()}, []identified{{person}}, ref.Tenant, channelData{identified{ref.Tenant}}})
	if err == nil && !opaque.MatchString(id) {
		err = channel.Retryable(0, "the connector opened a chat, and gave no id for it")
	}
	return id, err
}
