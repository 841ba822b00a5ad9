package teams

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

// reference holds what is needed to send to a target. It is kept in the state store, by target.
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

// referenceKey includes the app's id, because each bot has its own conversations.
func (a *adapter) referenceKey(target string) string { return a.settings.AppID + "/" + target }

// loadReference returns a target's stored reference, or a zero one if there is none or the settings
// no longer allow its connector or tenant.
func (a *adapter) loadReference(ctx context.Context, target string) (ref reference, err error) {
	stored, err := a.state.Get(ctx, a.referenceKey(target))
	if err != nil || json.Unmarshal([]byte(stored), &ref) != nil || !a.hosts.isConnector(ref.ServiceURL) || !a.acceptsTenant(ref.Tenant) {
		return reference{}, err
	}
	return ref, nil
}

// saveReference stores a target's reference if it has changed.
func (a *adapter) saveReference(ctx context.Context, target string, ref reference) error {
	if old, err := a.loadReference(ctx, target); err != nil || old == ref {
		return err
	}
	return a.state.Set(ctx, a.referenceKey(target), string(run.JSON(ref)))
}

// recordReferences stores how to reach an activity's conversation and its sender.
func (a *adapter) recordReferences(ctx context.Context, act activity) error {
	ref := reference{ServiceURL: act.ServiceURL, Tenant: act.tenant(), Conversation: act.chat(), Personal: act.isPersonal()}
	// Only a message shows whose chat this is. An installation activity may come from an
	// administrator.
	if err := a.saveReference(ctx, conversationPrefix+ref.Conversation, ref); err != nil || act.Type != "message" {
		return err
	}
	ref.Member = act.From.ID
	if !ref.Personal {
		ref.Conversation = ""
	}
	from := act.sender()
	for _, id := range append(from.Aliases, from.ID) {
		old, err := a.loadReference(ctx, userPrefix+id)
		if err == nil && (ref.Personal || old.Conversation == "") {
			err = a.saveReference(ctx, userPrefix+id, ref)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// resolveReference returns the reference for an address, with any thread appended to its
// Conversation.
func (a *adapter) resolveReference(ctx context.Context, to channel.Address) (ref reference, err error) {
	target, thread, _ := strings.Cut(to.To, threadSeparator)
	if id, ok := strings.CutPrefix(target, conversationPrefix); ok {
		ref = reference{ServiceURL: a.settings.APIURL, Tenant: a.settings.TenantID, Conversation: id}
		ref.Personal = strings.HasPrefix(id, personalChatIDPrefix)
	} else {
		ref, err = a.directReference(ctx, target)
		if err != nil {
			return ref, err
		}
	}
	// The conversation's own reference, if there is one, has the most recent connector.
	latest, err := a.loadReference(ctx, conversationPrefix+ref.Conversation)
	ref = cmp.Or(latest, ref)
	thread = cmp.Or(to.Thread, thread)
	if thread != "" {
		ref.Conversation += threadSeparator + thread
	}
	return ref, err
}

// directReference returns the reference of a person's chat with the bot, and opens that chat if
// necessary.
func (a *adapter) directReference(ctx context.Context, target string) (reference, error) {
	ref, err := a.loadReference(ctx, target)
	if err != nil || ref.Conversation != "" {
		return ref, err
	}
	ref.ServiceURL = cmp.Or(ref.ServiceURL, a.settings.APIURL)
	ref.Tenant = cmp.Or(ref.Tenant, a.settings.TenantID)
	ref.Personal = true
	ref.Conversation, err = a.openChat(ctx, ref, cmp.Or(ref.Member, strings.TrimPrefix(target, userPrefix)))
	if err != nil {
		return ref, err
	}
	return ref, a.saveReference(ctx, target, ref)
}

// openChat returns the id of the bot's chat with a person. It is safe to repeat, because Teams
// keeps one chat for each pair.
func (a *adapter) openChat(ctx context.Context, ref reference, person string) (string, error) {
	if ref.Tenant == "" {
		return "", channel.Refused("a chat cannot be opened with somebody whose tenant is not known: set tenant_id, or have them write to the bot first")
	}
	params := struct {
		Bot         idObject    `json:"bot"`
		Members     []idObject  `json:"members"`
		TenantID    string      `json:"tenantId"`
		ChannelData channelData `json:"channelData"`
	}{idObject{a.botID()}, []idObject{{person}}, ref.Tenant, channelData{idObject{ref.Tenant}}}
	id, err := a.call(ctx, http.MethodPost, ref.ServiceURL+"/v3/conversations", params)
	if err == nil && !opaqueIDPattern.Match(id) {
		err = channel.Retryable(0, "the connector opened a chat, and gave no id for it")
	}
	return id, err
}
