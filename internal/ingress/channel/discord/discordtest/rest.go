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
	userAgent = regexp.MustCompile(`^DiscordBot \(\S+, \S+\)`)
	// pings takes no heed of backslashes or code, as Discord promises nothing of them.
	pings = regexp.MustCompile(`@everyone|@here|<@[!&]?\d+>`)
	roles = []Object{
		{"id": Server, "name": "@everyone", "managed": false},
		{"id": OtherRole, "name": "another", "managed": true, "tags": Object{"bot_id": "300000000000000009"}},
		{"id": BotRole, "name": "reins", "managed": true, "tags": Object{"bot_id": Bot}},
	}
)

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(encode(body))
}

func refuse(w http.ResponseWriter, status, code int, message string) {
	reply(w, status, Object{"code": code, "message": message})
}

func (f *Fake) rest() http.Handler {
	mux := http.NewServeMux()
	for route, handler := range map[string]http.HandlerFunc{
		"GET /gateway/bot":                         f.gatewayBot,
		"POST /users/@me/channels":                 openDirect,
		"GET /channels/{id}":                       describe,
		"GET /channels/{id}/messages":              f.list,
		"POST /channels/{id}/messages":             f.create,
		"POST /channels/{id}/typing":               f.typing,
		"GET /guilds/" + Server + "/roles":         func(w http.ResponseWriter, _ *http.Request) { reply(w, 200, roles) },
		"POST /interactions/{id}/{token}/callback": f.callback,
	} {
		mux.HandleFunc(strings.Replace(route, " ", " /api/v9", 1), handler)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case f.opts.Intercept != nil && f.opts.Intercept(w, r):
		case !userAgent.MatchString(r.UserAgent()):
			http.Error(w, "<html>error code: 1010</html>", http.StatusForbidden)
		case !strings.HasSuffix(r.URL.Path, "/callback") && (r.Header.Get("Authorization") != "Bot "+Token || f.Revoked()):
			refuse(w, 401, 0, "401: Unauthorized")
		case strings.Contains(r.URL.Path, "/channels/"+Deleted):
			refuse(w, 404, 10003, "Unknown Channel")
		default:
			mux.ServeHTTP(w, r)
		}
	})
}

func readJSON(r *http.Request, into any) bool {
	return r.Header.Get("Content-Type") == "application/json" && json.NewDecoder(r.Body).Decode(into) == nil
}

func (f *Fake) gatewayBot(w http.ResponseWriter, _ *http.Request) {
	limit := Object{"total": 1000, "remaining": 1000 - f.opts.LoginsUsed - f.Counts().Logins, "reset_after": 4 * 3600 * 1000, "max_concurrency": 1}
	reply(w, 200, Object{"url": f.socketURL("/gateway"), "shards": 1, "session_start_limit": limit})
}

func openDirect(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Recipient uint64 `json:"recipient_id,string"`
	}
	if !readJSON(r, &body) || body.Recipient == 0 {
		refuse(w, 400, 50035, "Invalid Form Body")
		return
	}
	id := strconv.FormatUint(body.Recipient, 10)
	reply(w, 200, Object{"id": directPrefix + id, "type": 1, "recipients": []Object{userObject(id)}})
}

func describe(w http.ResponseWriter, r *http.Request) {
	c := Object{"id": r.PathValue("id"), "type": 0, "guild_id": Server, "parent_id": category}
	if c["id"] == Thread {
		c["type"], c["parent_id"] = 11, Group
	}
	reply(w, 200, c)
}

// list gives the messages that follow one, the newest first.
func (f *Fake) list(w http.ResponseWriter, r *http.Request) {
	after, err := strconv.ParseUint(r.FormValue("after"), 10, 64)
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	if err != nil || limit < 1 || limit > 100 {
		refuse(w, 400, 50035, "Invalid Form Body")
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
	reply(w, 200, page)
}

func (f *Fake) typing(w http.ResponseWriter, r *http.Request) {
	chat, _ := chatOf(r.PathValue("id"))
	f.Typed(chat)
	w.WriteHeader(http.StatusNoContent)
}

func (f *Fake) callback(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var body struct{ Type int }
	key := r.PathValue("id") + "/" + r.PathValue("token")
	switch {
	case time.Since(f.presses[key]) > 3*time.Second:
		refuse(w, 404, 10062, "Unknown interaction")
	case !readJSON(r, &body) || body.Type < 4 || body.Type > 7:
		refuse(w, 400, 50035, "Invalid Form Body")
	default:
		delete(f.presses, key)
		f.counts.Answered++
		w.WriteHeader(http.StatusNoContent)
	}
}

type draft struct {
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

func (d *draft) read(r *http.Request) bool {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/form-data") {
		return readJSON(r, d)
	}
	part, header, err := r.FormFile("files[0]")
	if err != nil {
		return false
	}
	data, err := io.ReadAll(part)
	d.file = &channeltest.File{Name: header.Filename, MIME: header.Header.Get("Content-Type"), Data: data}
	return err == nil && json.Unmarshal([]byte(r.FormValue("payload_json")), d) == nil
}

func (d *draft) buttons() (byLabel map[string]string, valid bool) {
	byLabel = map[string]string{}
	seen := map[string]bool{"": true}
	for _, row := range d.Components {
		if row.Type != 1 || len(row.Components) == 0 || len(row.Components) > 5 {
			return nil, false
		}
		for _, b := range row.Components {
			if b.Type != 2 || b.Style < 1 || b.Style > 4 || utf8.RuneCountInString(b.Label) > 80 || len(b.CustomID) > 100 || seen[b.CustomID] {
				return nil, false
			}
			byLabel[b.Label], seen[b.CustomID] = b.CustomID, true
		}
	}
	return byLabel, len(d.Components) <= 5
}

func (f *Fake) create(w http.ResponseWriter, r *http.Request) {
	var d draft
	readable := d.read(r)
	_, _ = io.Copy(io.Discard, r.Body) // only then is a caller's going noticed
	buttons, valid := d.buttons()
	switch {
	case !readable || !valid || len(utf16.Encode([]rune(d.Content))) > 2000 || len(d.Nonce) > 25:
		refuse(w, 400, 50035, "Invalid Form Body")
		return
	case d.file == nil && strings.TrimSpace(d.Content) == "":
		refuse(w, 400, 50006, "Cannot send an empty message")
		return
	case d.file != nil && len(d.file.Data) > maxFileBytes:
		refuse(w, 413, 40005, "Request entity too large")
		return
	}
	if a := d.AllowedMentions; pings.MatchString(d.Content) && (a == nil || len(a.Parse)+len(a.Users)+len(a.Roles) > 0) {
		f.t.Errorf("this would notify people: %q", d.Content)
	}
	sent := channeltest.Sent{Text: d.Content, File: d.file, Buttons: buttons}
	sent.Chat, sent.Thread = chatOf(r.PathValue("id"))
	if d.EnforceNonce {
		sent.Key = d.Nonce
	}
	switch verdict, n := f.Take(sent); verdict {
	case channeltest.Limit:
		w.Header().Set("Retry-After", "1")
		w.Header().Set("X-RateLimit-Scope", "user")
		reply(w, 429, Object{"message": "You are being rate limited.", "retry_after": 0.95, "global": false})
	case channeltest.Fail:
		http.Error(w, "<html>Bad Gateway</html>", http.StatusBadGateway)
	case channeltest.Refuse:
		refuse(w, 403, 50007, "Cannot send messages to this user")
	case channeltest.Hang:
		<-r.Context().Done()
	default:
		m := f.Message(channeltest.Incoming{ID: 1<<20 + n, Text: d.Content, Own: true})
		m["channel_id"] = r.PathValue("id")
		m["nonce"] = d.Nonce
		if sent.Chat == Group || sent.Chat == Other {
			m["guild_id"] = Server
		}
		f.post(m)
		reply(w, 200, m)
	}
}
