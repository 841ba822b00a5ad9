// Package signaltest is a fake of signal-cli's HTTP daemon, as it runs for
// several accounts with --receive-mode manual.
package signaltest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"reins/internal/ingress/channel/channeltest"
)

// Account is the number that the daemon is linked to.
const Account = "+15550100000"

// The two groups' ids differ only in case.
const (
	group      = "AbCdEfGhIjKlMnOpQrStUvWxYz0123456789+/AbCdE="
	otherGroup = "aBcDeFgHiJkLmNoPqRsTuVwXyZ0123456789+/aBcDE="
)

var cast = channeltest.Cast{
	Owner: "+15550100001", Guest: "+15550100002", Stranger: "+15550100003", Group: group, OtherGroup: otherGroup,
	OwnerTarget: "+15550100001", GroupTarget: "group:" + group, Personal: true, Typing: true,
}

const uuidStem = "0b5e55ed-0000-4000-8000-0"

// UUID returns the UUID of the account that has a number of eleven digits.
func UUID(number string) string { return uuidStem + strings.TrimPrefix(number, "+") }

type object = map[string]any

// Server is the fake.
type Server struct {
	channeltest.Book
	URL string
	// Old makes it a daemon that gives its events no ids, and decodes a query
	// twice. Set it before anybody connects.
	Old bool
	t   testing.TB

	mu      sync.Mutex
	events  []string
	taken   int           // how many events have been fetched from Signal
	changed chan struct{} // closed when there is a new one
	hidden  map[string]bool
	files   map[string][]byte
	styles  []string
}

// New starts a fake.
func New(t testing.TB) *Server {
	s := &Server{t: t, changed: make(chan struct{}), hidden: map[string]bool{}, files: map[string][]byte{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v1/events", s.stream)
	mux.HandleFunc("POST /api/v1/rpc", s.rpc)
	s.URL = s.Serve(t, mux)
	return s
}

// Settings implements channeltest.Service.
func (s *Server) Settings() string { return fmt.Sprintf("account: %q, api_url: %q", Account, s.URL) }

// Cast implements channeltest.Service.
func (s *Server) Cast() channeltest.Cast { return cast }

// stream writes each event once, read or not. Only a Last-Event-ID brings one back.
func (s *Server) stream(w http.ResponseWriter, r *http.Request) {
	const idStem = "1700000000000-"
	s.mu.Lock()
	account, next, old := r.URL.Query().Get("account"), s.taken, s.Old
	if last := r.Header.Get("Last-Event-ID"); old {
		account, _ = url.QueryUnescape(account)
	} else if last != "" {
		next, _ = strconv.Atoi(strings.TrimPrefix(last, idStem))
	}
	s.mu.Unlock()
	if account != "" && account != Account {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for r.Context().Err() == nil {
		out := []byte(":\n")
		s.mu.Lock()
		for ; next < len(s.events); next++ {
			if !old {
				out = fmt.Appendf(out, "id:%s%d\n", idStem, next+1)
			}
			out = fmt.Appendf(out, "event:receive\ndata:%s\n\n", s.events[next])
		}
		changed := s.changed
		s.taken = next
		s.mu.Unlock()
		_, _ = w.Write(out)
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-time.After(15 * time.Second):
		case <-r.Context().Done():
		}
	}
}

// Push delivers an event, which is one line.
func (s *Server) Push(event string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, event)
	close(s.changed)
	s.changed = make(chan struct{})
}

// HideNumber has a person's messages come with their UUID alone.
func (s *Server) HideNumber(person string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hidden[person] = true
}

// Say implements channeltest.Service. What is Own and From the Account is a Note to Self.
func (s *Server) Say(in channeltest.Incoming) {
	sent := 1700000000000 + in.ID
	content := object{"timestamp": sent, "message": in.Text, "expiresInSeconds": 0, "viewOnce": false}
	if in.Group != "" {
		content["groupInfo"] = object{"groupId": in.Group, "type": "DELIVER"}
	}
	if in.Mention {
		content["message"] = "\uFFFC " + in.Text
		content["mentions"] = []object{{"name": Account, "number": Account, "uuid": UUID(Account), "start": 0, "length": 1}}
	}
	from, kind, body := in.From, "dataMessage", content
	if in.Own {
		content["destination"], content["destinationNumber"], content["destinationUuid"] = from, from, UUID(from)
		from, kind, body = Account, "syncMessage", object{"sentMessage": content}
	}
	envelope := object{
		"source": from, "sourceNumber": from, "sourceUuid": UUID(from), "sourceName": "User " + from[len(from)-1:], "sourceDevice": 1,
		"timestamp": sent, "serverReceivedTimestamp": time.Now().UnixMilli(), kind: body,
	}
	s.mu.Lock()
	if s.hidden[from] {
		envelope["source"], envelope["sourceNumber"] = UUID(from), nil
	}
	if f := in.File; f != nil {
		id := fmt.Sprint("stored", len(s.files), ".bin")
		s.files[id] = f.Data
		content["attachments"] = []object{{"id": id, "filename": f.Name, "contentType": f.MIME, "size": len(f.Data)}}
	}
	s.mu.Unlock()
	event, _ := json.Marshal(object{"account": Account, "envelope": envelope})
	s.Push(string(event))
}

// Garble implements channeltest.Service.
func (s *Server) Garble() {
	for _, event := range []string{`{"envelope":`, `[]`, `{"envelope":{"dataMessage":7}}`, `{"envelope":{"dataMessage":{"message":"from nobody"}}}`} {
		s.Push(event)
	}
}
