package slacktest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"

	"reins/internal/ingress/channel/channeltest"
)

// refusal is an answer with "ok": false.
func refusal(code string) object { return object{"error": code} }

// call answers one of the Web API's methods. As on Slack, nearly every failure has status 200.
func (f *Fake) call(w http.ResponseWriter, r *http.Request) {
	method, known := map[string]struct {
		token, scope string
		answer       func(*http.Request) object
	}{
		"apps.connections.open":        {AppToken, "connections:write", f.openConnection},
		"auth.test":                    {BotToken, "", whoAmI},
		"users.info":                   {BotToken, "users:read", userInfo},
		"conversations.open":           {BotToken, "im:write", openConversation},
		"conversations.replies":        {BotToken, "channels:history", f.replies},
		"chat.postMessage":             {BotToken, "chat:write", f.postMessage},
		"assistant.threads.setStatus":  {BotToken, "chat:write", f.setStatus},
		"files.info":                   {BotToken, "files:read", f.fileInfo},
		"files.getUploadURLExternal":   {BotToken, "files:write", f.beginUpload},
		"files.completeUploadExternal": {BotToken, "files:write", f.completeUpload},
	}[r.PathValue("method")]
	var answer object
	switch token := cmp.Or(bearer(r), r.PostFormValue("token")); {
	case !known:
		answer = refusal("unknown_method")
	case token == "":
		answer = refusal("not_authed")
	case token != BotToken && token != AppToken:
		answer = refusal("invalid_auth")
	case f.Revoked():
		answer = refusal("token_revoked")
	case token != method.token:
		answer = refusal("not_allowed_token_type")
	case f.withheld(method.scope):
		answer = object{"error": "missing_scope", "needed": method.scope}
	default:
		answer = method.answer(r)
	}
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	switch answer["error"] {
	case "ratelimited":
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	case "service_unavailable":
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(with(answer, object{"ok": answer["error"] == nil}))
}

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

var (
	personID  = regexp.MustCompile(`^[UW][A-Z0-9]{8,}$`)
	timestamp = regexp.MustCompile(`^\d+\.\d+$`)
	// A conversation that the fake does not know is taken to exist.
	conversationID = regexp.MustCompile(`^[\w-]+$`)
)

func whoAmI(*http.Request) object {
	return object{"user": names[BotUser], "user_id": BotUser, "bot_id": botID, "team": "Test", "team_id": Team}
}

func userInfo(r *http.Request) object {
	id := r.FormValue("user")
	if names[id] == "" {
		return refusal("user_not_found")
	}
	return object{"user": object{"id": id, "name": strings.ToLower(names[id]), "real_name": names[id], "profile": object{"display_name": ""}}}
}

func openConversation(r *http.Request) object {
	if !personID.MatchString(r.FormValue("users")) {
		return refusal("user_not_found")
	}
	return object{"channel": object{"id": direct(r.FormValue("users"))}}
}

// replies gives the one message that is named, if the fake has seen it.
func (f *Fake) replies(r *http.Request) object {
	f.mu.Lock()
	defer f.mu.Unlock()
	message, ok := f.history[r.FormValue("channel")+r.FormValue("ts")]
	if !ok {
		return refusal("thread_not_found")
	}
	return object{"messages": []object{message}, "has_more": false}
}

func (f *Fake) setStatus(r *http.Request) object {
	conversation, thread := r.FormValue("channel_id"), r.FormValue("thread_ts")
	switch {
	case !conversationID.MatchString(conversation) || personID.MatchString(conversation):
		return refusal("channel_not_found")
	case !timestamp.MatchString(thread):
		return refusal("invalid_thread_ts")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.status[thread] = r.FormValue("status")
	return object{}
}

// take has the Book judge a valid send. As on Slack, one that is taken ends its
// thread's status and comes back to the app as an event.
func (f *Fake) take(r *http.Request, conversation string, s channeltest.Sent, message object) object {
	s.Chat = chatOf(conversation)
	s.Thread = r.FormValue("thread_ts")
	switch {
	case !conversationID.MatchString(conversation):
		return refusal("channel_not_found")
	case s.Thread != "" && !timestamp.MatchString(s.Thread):
		return refusal("invalid_thread_ts")
	case s.Thread != "":
		message["thread_ts"] = s.Thread
	}
	f.mu.Lock()
	verdict, n := f.Take(s)
	if n > 0 {
		delete(f.status, s.Thread)
		f.emit(f.record(conversation, with(message, object{"user": BotUser, "bot_id": botID, "ts": f.SentTS(n)})), false)
	}
	f.mu.Unlock()
	switch verdict {
	case channeltest.Limit:
		return refusal("ratelimited")
	case channeltest.Fail:
		return refusal("service_unavailable")
	case channeltest.Refuse:
		return refusal("channel_not_found")
	case channeltest.Hang:
		<-r.Context().Done()
	}
	return object{"channel": conversation, "ts": f.SentTS(n)}
}
