package signaltest

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"reins/internal/ingress/channel/channeltest"
)

type params struct {
	Account, ID, GroupID, Message              string
	Recipient, Attachments, TextStyle, Mention []string
}

type failure struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    object `json:"data"`
}

func (s *Server) rpc(w http.ResponseWriter, r *http.Request) {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json") {
		w.WriteHeader(http.StatusUnsupportedMediaType)
		return
	}
	var req struct {
		JSONRPC, Method string
		ID              any
		Params          params
	}
	var result any
	var f *failure
	switch err := json.NewDecoder(r.Body).Decode(&req); {
	case err != nil || req.JSONRPC != "2.0":
		f = &failure{Code: -32600, Message: "invalid request"}
	case req.Params.Account != Account:
		f = &failure{Code: -32602, Message: "Specified account does not exist"}
	default:
		result, f = s.call(r, req.Method, req.Params)
	}
	answer := object{"jsonrpc": "2.0", "id": req.ID, "result": result}
	if f != nil {
		answer = object{"jsonrpc": "2.0", "id": req.ID, "error": f}
	} else if req.ID == nil { // a notification
		w.WriteHeader(http.StatusCreated)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer)
}

func (s *Server) call(r *http.Request, method string, p params) (any, *failure) {
	switch method {
	case "getAttachment":
		s.mu.Lock()
		defer s.mu.Unlock()
		if data, ok := s.files[p.ID]; ok {
			return object{"data": data}, nil
		}
		return nil, &failure{Code: -1, Message: "Could not find attachment with ID: " + p.ID}
	case "sendTyping":
		chat, f := chatOf(p)
		if f == nil {
			s.Typed(chat)
		}
		return object{}, f
	case "send":
		return s.send(r, p)
	}
	return nil, &failure{Code: -32601, Message: "Method not implemented"}
}

var number = regexp.MustCompile(`^\+\d{7,15}$`)

func chatOf(p params) (string, *failure) {
	switch {
	case p.GroupID == group || p.GroupID == otherGroup:
		return p.GroupID, nil
	case p.GroupID != "":
		return "", &failure{Code: -1, Message: "Group not found: " + p.GroupID}
	case len(p.Recipient) == 0:
		return "", &failure{Code: -1, Message: "No recipients given"}
	}
	if to := strings.Replace(p.Recipient[0], uuidStem, "+", 1); number.MatchString(to) {
		return to, nil
	}
	return "", &failure{Code: -1, Message: "Invalid phone number '" + p.Recipient[0] + "'"}
}

// Styles returns the textStyle values of every message that was taken.
func (s *Server) Styles() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.styles)
}

func (s *Server) send(r *http.Request, p params) (any, *failure) {
	sent, f := s.read(p)
	if f != nil {
		return nil, f
	}
	outcome := object{"recipientAddress": object{"number": sent.Chat}, "type": "SUCCESS"}
	receipt := object{"timestamp": time.Now().UnixMilli(), "results": []object{outcome}}
	f = &failure{-1, "Failed to send message", object{"response": receipt}}
	switch verdict, _ := s.Take(sent); verdict {
	case channeltest.Limit:
		outcome["type"], outcome["retryAfterSeconds"] = "RATE_LIMIT_FAILURE", 1
		f.Code, f.Message = -5, "Failed to send message due to rate limiting"
		return nil, f
	case channeltest.Fail:
		outcome["type"] = "NETWORK_FAILURE"
		return nil, f
	case channeltest.Refuse:
		outcome["type"] = "UNREGISTERED_FAILURE"
		return nil, f
	case channeltest.Hang:
		<-r.Context().Done()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.styles = append(s.styles, p.TextStyle...)
	return receipt, nil
}

var (
	style   = regexp.MustCompile(`^(\d+):(\d+):(BOLD|ITALIC|SPOILER|STRIKETHROUGH|MONOSPACE)$`)
	dataURI = regexp.MustCompile(`^data:([^;,/]+/[^;,]+);filename=([^;,=]+);base64,`)
)

func (s *Server) read(p params) (sent channeltest.Sent, f *failure) {
	sent.Chat, f = chatOf(p)
	if f != nil {
		return sent, f
	}
	length := len(utf16.Encode([]rune(p.Message)))
	sent.Text = p.Message
	switch {
	case length == 0 && len(p.Attachments) == 0:
		return sent, &failure{Code: -1, Message: "Sending empty message is not allowed"}
	case length > 2000:
		s.t.Errorf("a message of %d characters would be cut, and go as an attachment", length)
	case len(p.Mention) > 0:
		s.t.Errorf("a message notifies %q", p.Mention)
	}
	for _, text := range p.TextStyle {
		match := style.FindStringSubmatch(text)
		if match == nil {
			return sent, &failure{Code: -1, Message: "Invalid textStyle syntax (" + text + ")"}
		}
		start, _ := strconv.Atoi(match[1])
		if n, _ := strconv.Atoi(match[2]); start+n > length {
			s.t.Errorf("the style %s is outside %q", text, p.Message)
		}
	}
	for _, uri := range p.Attachments {
		match := dataURI.FindStringSubmatch(uri)
		if match == nil { // and so a path, on a disk that is not the gateway's
			return sent, &failure{Code: -32603, Message: "Failed to send message: No such file or directory (AttachmentInvalidException)"}
		}
		sent.File = &channeltest.File{MIME: match[1]}
		sent.File.Name, _ = url.QueryUnescape(match[2])
		sent.File.Data, _ = base64.StdEncoding.DecodeString(uri[len(match[0]):])
	}
	return sent, nil
}
