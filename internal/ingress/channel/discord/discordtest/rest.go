package discordtest

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"reins/internal/ingress/channel/channeltest"
)

const maxFileBytes = 10 << 20

var (
	userAgentPattern = regexp.MustCompile(`^DiscordBot \(\S+, \S+\)`)
	// mentionPattern ignores backslashes and code spans, because Discord does not promise that they
	// disable a mention.
	mentionPattern = regexp.MustCompile(`@everyone|@here|<@[!&]?\d+>`)
	roles          = []Object{
		{"id": Server, "name": "@everyone", "managed": false},
		{"id": OtherRole, "name": "another", "managed": true, "tags": Object{"bot_id": "300000000000000009"}},
		{"id": BotRole, "name": "reins", "managed": true, "tags": Object{"bot_id": Bot}},
	}
)

func writeError(w http.ResponseWriter, status, code int, message string) {
	channeltest.WriteJSON(w, status, Object{"code": code, "message": message})
}

func (f *Fake) restHandler() http.Handler {
	mux := http.NewServeMux()
	for route, handler := range map[string]http.HandlerFunc{
		"GET /gateway/bot":                         f.getGatewayBot,
		"POST /users/@me/channels":                 openDirectChannel,
		"GET /channels/{id}":                       getChannel,
		"GET /channels/{id}/messages":              f.listMessages,
		"POST /channels/{id}/messages":             f.createMessage,
		"POST /channels/{id}/typing":               f.triggerTyping,
		"GET /guilds/" + Server + "/roles":         func(w http.ResponseWriter, _ *http.Request) { channeltest.WriteJSON(w, 200, roles) },
		"POST /interactions/{id}/{token}/callback": f.acknowledgePress,
	} {
		mux.HandleFunc(strings.Replace(route, " ", " /api/v9", 1), handler)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case f.opts.Intercept != nil && f.opts.Intercept(w, r):
		case !userAgentPattern.MatchString(r.UserAgent()):
			http.Error(w, "<html>error code: 1010</html>", http.StatusForbidden)
		case !strings.HasSuffix(r.URL.Path, "/callback") && (r.Header.Get("Authorization") != "Bot "+Token || f.Revoked()):
			writeError(w, 401, 0, "401: Unauthorized")
		case strings.Contains(r.URL.Path, "/channels/"+Deleted):
			writeError(w, 404, 10003, "Unknown Channel")
		default:
			mux.ServeHTTP(w, r)
		}
	})
}

func readJSON(r *http.Request, into any) bool {
	return r.Header.Get("Content-Type") == "application/json" && json.NewDecoder(r.Body).Decode(into) == nil
}

func (f *Fake) getGatewayBot(w http.ResponseWriter, _ *http.Request) {
	limit := Object{"total": 1000, "remaining": 1000 - f.opts.LoginsUsed - f.Counts().Logins, "reset_after": 4 * 3600 * 1000, "max_concurrency": 1}
	channeltest.WriteJSON(w, 200, Object{"url": f.socketURL("/gateway"), "shards": 1, "session_start_limit": limit})
}

func openDirectChannel(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Recipient uint64 `json:"recipient_id,string"`
	}
	if !readJSON(r, &body) || body.Recipient == 0 {
		writeError(w, 400, 50035, "Invalid Form Body")
		return
	}
	id := strconv.FormatUint(body.Recipient, 10)
	channeltest.WriteJSON(w, 200, Object{"id": directPrefix + id, "type": 1, "recipients": []Object{userObject(id)}})
}

func getChannel(w http.ResponseWriter, r *http.Request) {
	c := Object{"id": r.PathValue("id"), "type": 0, "guild_id": Server, "parent_id": category}
	if c["id"] == Thread {
		c["type"] = 11 // a public thread
		c["parent_id"] = Group
	}
	channeltest.WriteJSON(w, 200, c)
}

// listMessages returns the messages after a given id, newest first.
func (f *Fake) listMessages(w http.ResponseWriter, r *http.Request) {
	after, err := strconv.ParseUint(r.FormValue("after"), 10, 64)
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	if err != nil || limit < 1 || limit > 100 {
		writeError(w, 400, 50035, "Invalid Form Body")
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	page := []Object{}
	for _, m := range f.history[r.PathValue("id")] {
		if id, _ := strconv.ParseUint(m["id"].(string), 10, 64); id > after && len(page) < limit {
			page = append(page, m)
		}
	}
	slices.Reverse(page)
	channeltest.WriteJSON(w, 200, page)
}

func (f *Fake) triggerTyping(w http.ResponseWriter, r *http.Request) {
	chat, _ := chatOf(r.PathValue("id"))
	f.RecordTyping(chat)
	w.WriteHeader(http.StatusNoContent)
}

func (f *Fake) acknowledgePress(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var body struct{ Type int }
	key := r.PathValue("id") + "/" + r.PathValue("token")
	switch {
	case time.Since(f.presses[key]) > 3*time.Second:
		writeError(w, 404, 10062, "Unknown interaction")
	case !readJSON(r, &body) || body.Type < 4 || body.Type > 7:
		writeError(w, 400, 50035, "Invalid Form Body")
	default:
		delete(f.presses, key)
		f.counts.Answered++
		w.WriteHeader(http.StatusNoContent)
	}
}

type messageRequest struct {
	Content         string
	Nonce           string
	EnforceNonce    bool                                    `json:"enforce_nonce"`
	AllowedMentions *struct{ Parse, Users, Roles []string } `json:"allowed_mentions"`
	Components      []component
	file            *channeltest.File
}

type component struct {
	Type, Style int
	Label       string
	CustomID    string `json:"custom_id"`
	Components  []component
}

func (m *messageRequest) read(r *http.Request) bool {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/form-data") {
		return readJSON(r, m)
	}
	part, header, err := r.FormFile("files[0]")
	if err != nil {
		return false
	}
	data, err := io.ReadAll(part)
	m.file = &channeltest.File{Name: header.Filename, MIME: header.Header.Get("Content-Type"), Data: data}
	return err == nil && json.Unmarshal([]byte(r.FormValue("payload_json")), m) == nil
}

func (m *messageRequest) buttons() (byLabel map[string]string, valid bool) {
	byLabel = map[string]string{}
	seen := map[string]bool{"": true}
	for _, row := range m.Components {
		if row.Type != 1 || len(row.Components) == 0 || len(row.Components) > 5 {
			return nil, false
		}
		for _, b := range row.Components {
			if b.Type != 2 || b.Style < 1 || b.Style > 4 || utf8.RuneCountInString(b.Label) > 80 || len(b.CustomID) > 100 || seen[b.CustomID] {
				return nil, false
			}
			byLabel[b.Label] = b.CustomID
			seen[b.CustomID] = true
		}
	}
	return byLabel, len(m.Components) <= 5
}

func (f *Fake) createMessage(w http.ResponseWriter, r *http.Request) {
	var req messageRequest
	readable := req.read(r)
	_, _ = io.Copy(io.Discard, r.Body) // net/http notices a disconnect only after the body is read
	buttons, valid := req.buttons()
	switch {
	case !readable || !valid || len(utf16.Encode([]rune(req.Content))) > 2000 || len(req.Nonce) > 25:
		writeError(w, 400, 50035, "Invalid Form Body")
		return
	case req.file == nil && strings.TrimSpace(req.Content) == "":
		writeError(w, 400, 50006, "Cannot send an empty message")
		return
	case req.file != nil && len(req.file.Data) > maxFileBytes:
		writeError(w, 413, 40005, "Request entity too large")
		return
	}
	if a := req.AllowedMentions; mentionPattern.MatchString(req.Content) && (a == nil || len(a.Parse)+len(a.Users)+len(a.Roles) > 0) {
		f.t.Errorf("this would notify people: %q", req.Content)
	}
	sent := channeltest.Sent{Text: req.Content, File: req.file, Buttons: buttons}
	sent.Chat, sent.Thread = chatOf(r.PathValue("id"))
	if req.EnforceNonce {
		sent.Key = req.Nonce
	}
	switch verdict, n := f.RecordSend(sent); verdict {
	case channeltest.RateLimit:
		w.Header().Set("Retry-After", "1")
		w.Header().Set("X-RateLimit-Scope", "user")
		channeltest.WriteJSON(w, 429, Object{"message": "You are being rate limited.", "retry_after": 0.95, "global": false})
	case channeltest.Fail:
		http.Error(w, "<html>Bad Gateway</html>", http.StatusBadGateway)
	case channeltest.Refuse:
		writeError(w, 403, 50007, "Cannot send messages to this user")
	case channeltest.Hang:
		<-r.Context().Done()
	default:
		m := f.Message(channeltest.Incoming{ID: 1<<20 + n, Text: req.Content, FromSelf: true})
		m["channel_id"] = r.PathValue("id")
		m["nonce"] = req.Nonce
		if sent.Chat == Group || sent.Chat == Other {
			m["guild_id"] = Server
		}
		f.post(m)
		channeltest.WriteJSON(w, 200, m)
	}
}
