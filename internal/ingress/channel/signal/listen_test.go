package signal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/channeltest"
	"reins/internal/ingress/channel/signal/signaltest"
)

type memoryState map[string]string

func (s memoryState) Get(_ context.Context, name string) (string, error) { return s[name], nil }

func (s memoryState) Set(_ context.Context, name, value string) error {
	s[name] = value
	return nil
}

// inbox records what it receives, and fails on a message with the text "stop".
type inbox struct {
	got     []channel.Message
	ignored []string
}

var errStop = errors.New("not stored")

func (in *inbox) Connected(channel.Account) {}
func (in *inbox) Ignore(reason, _ string)   { in.ignored = append(in.ignored, reason) }

func (in *inbox) Receive(_ context.Context, m channel.Message) error {
	in.got = append(in.got, m)
	if m.Text == "stop" {
		return errStop
	}
	return nil
}

func newAdapter(t testing.TB, url string) *adapter {
	t.Helper()
	env := channel.Env{HTTP: channel.NewHTTPClient("test"), State: memoryState{}, Log: slog.New(slog.DiscardHandler)}
	a, err := Settings{Account: signaltest.Account, APIURL: url}.Open(env)
	if err != nil {
		t.Fatal(err)
	}
	return a.(*adapter)
}

func serveResponse(t testing.TB, status int, body string) *httptest.Server {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}))
	t.Cleanup(s.Close)
	return s
}

const (
	someUUID  = "0b5e55ed-0000-4000-8000-00000000000a"
	someGroup = "AbCdEfGhIjKlMnOpQrStUvWxYz0123456789+/AbCdE="
)

func TestIDs(t *testing.T) {
	for text, want := range map[string]string{
		"signal:+1 (555) 010-0001": "+15550100001", "uuid:" + strings.ToUpper(someUUID): someUUID,
		"Signal:Group:" + someGroup: "group:" + someGroup, someGroup: "group:" + someGroup,
		someGroup[:22] + "==": "group:" + someGroup[:22] + "==", someGroup[1:]: "", someGroup[:42] + "==": "",
		"5550100001": "", "group:family": "", "": "",
	} {
		if got, err := parseTarget(text); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v, want %q", text, got, err, want)
		}
	}
	for _, account := range []string{"", "5550100001", someUUID} {
		if _, err := (Settings{Account: account}).Open(channel.Env{}); err == nil || !strings.Contains(err.Error(), "country code") {
			t.Errorf("the account %q: %v", account, err)
		}
	}
}

func TestListenSaysWhatToDo(t *testing.T) {
	down := newAdapter(t, serveResponse(t, 200, "").URL)
	down.client.Transport = refusingTransport{}
	unknown := newAdapter(t, signaltest.New(t).URL)
	unknown.account = "+15550100009"
	silent := newAdapter(t, signaltest.New(t).URL)
	silent.idleTimeout = 50 * time.Millisecond
	for want, a := range map[string]*adapter{
		"install it": down, "daemon --http " + strings.TrimPrefix(down.baseURL, "http://"): down,
		"is not signal-cli's daemon": newAdapter(t, serveResponse(t, 200, "<html>").URL),
		"has no account":             unknown, "said nothing": silent,
	} {
		if err := a.Listen(t.Context(), &inbox{}); !strings.Contains(err.Error(), want) {
			t.Errorf("%q is not in %q", want, err)
		}
	}
}

type refusingTransport struct{}

func (refusingTransport) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("connection refused")
}

func TestUnstoredMessageIsRedelivered(t *testing.T) {
	fake := signaltest.New(t)
	in := &inbox{}
	fake.Deliver(channeltest.Incoming{ID: 1, From: "+15550100001", Text: "first"})
	fake.Deliver(channeltest.Incoming{ID: 2, From: "+15550100001", Text: "stop"})
	a := newAdapter(t, fake.URL)
	a.idleTimeout = 10 * time.Second
	for range 2 {
		if err := a.Listen(t.Context(), in); !errors.Is(err, errStop) {
			t.Fatal(err)
		}
	}
	if len(in.got) != 3 {
		t.Errorf("got %+v, want the first once and the second twice", in.got)
	}
}

func TestPeopleKeepTheirIDs(t *testing.T) {
	state := memoryState{}
	for _, c := range []struct{ title, number, uuid, want string }{
		{"with a number", "+1", "a", "+1 [a]"},
		{"hides it", "", "a", "+1 [a]"},
		{"with none", "", "b", "b []"},
		{"shows it", "+2", "b", "b [+2]"},
		{"has taken over a number", "+1", "c", "+1 [c]"},
		{"has lost that number", "", "a", "a []"},
	} {
		p, _ := loadPersonIDs(t.Context(), state)
		who, err := p.identify(t.Context(), state, c.number, c.uuid, true)
		if got := fmt.Sprint(who.ID, " ", who.Aliases); got != c.want || err != nil {
			t.Errorf("somebody %s: got %s, %v, want %s", c.title, got, err, c.want)
		}
	}
}

const (
	fromOther = `{"envelope":{"timestamp":1,"sourceNumber":"+15550100001",`
	fromSelf  = `{"envelope":{"timestamp":1,"sourceNumber":"+15550100000","sourceUuid":"` + someUUID + `",`
)

var events = []struct{ event, want string }{
	{fromOther + `"dataMessage":{"message":"🌍 \ufffc \ufffc hi",` +
		`"mentions":[{"number":"+15550100002","start":5,"length":1},{"number":"+15550100000","start":3,"length":1}]}}}`,
		`+15550100001 addressed "🌍 @+15550100002 hi"`},
	{fromOther + `"dataMessage":{"message":"x","mentions":[{"start":9223372036854775807,"length":1},{"start":-1}]}}}`, `+15550100001 "x"`},
	{fromOther + `"dataMessage":{"message":"why","groupInfo":{"groupId":"` + someGroup + `"},"quote":{"authorNumber":"+15550100000","text":"so"}}}}`,
		"group:" + someGroup + ` addressed quotes=so "why"`},
	{fromOther + `"dataMessage":{"message":null,"attachments":[{"id":"abc.jpg","filename":null}]}}}`, `+15550100001 attachment.jpg ""`},
	{fromSelf + `"syncMessage":{"sentMessage":{"message":"x","destinationUuid":"` + someUUID + `"}}}}`, `+15550100000 "x"`},
	{fromSelf + `"syncMessage":{"sentMessage":{"message":"x","destinationNumber":"+15550100001"}}}}`, `+15550100001 own "x"`},
	{fromSelf + `"syncMessage":{"sentMessage":{"message":"x","groupInfo":{"groupId":"` + someGroup + `"}}}}}`, "group:" + someGroup + ` own "x"`},
	{fromSelf + `"dataMessage":{"message":"x"}}}`, `+15550100000 own "x"`},
	{fromOther + `"syncMessage":{"sentMessage":{"message":"x","destinationNumber":"+15550100000"}}}}`, channel.Malformed},
	{fromOther + `"dataMessage":{"message":"x","groupInfo":{}}}}`, channel.Malformed},
	{fromOther + `"dataMessage":{"reaction":{"emoji":"👍"}}}}`, channel.Unsupported},
	{fromOther + `"dataMessage":{"viewOnce":true,"attachments":[{"id":"a"}]}}}`, channel.Unsupported},
	{fromOther + `"dataMessage":{"message":"x"}},"account":"+15550100009"}`, otherAccount},
	{fromOther + `"sourceDevice":1},"exception":{"type":"UntrustedIdentityException"}}`, undecrypted},
	{fromOther + `"receiptMessage":{"isRead":true}}}`, ""},
}

func handleOne(t *testing.T, event []byte) *inbox {
	in := &inbox{}
	l := listener{adapter: &adapter{account: signaltest.Account, state: memoryState{}}, in: in, people: personIDs{}}
	if _, err := l.handleEvent(t.Context(), event); err != nil && !errors.Is(err, errStop) {
		t.Fatal(err)
	}
	return in
}

func TestEvents(t *testing.T) {
	for _, c := range events {
		in := handleOne(t, []byte(c.event))
		got := in.ignored
		addIf := func(is bool, fact string) {
			if is {
				got = append(got, fact)
			}
		}
		for _, m := range in.got {
			got = append(got, m.Chat.To)
			addIf(m.FromSelf, "own")
			addIf(m.Addressed, "addressed")
			addIf(m.Quoted != "", "quotes="+m.Quoted)
			for _, f := range m.Files {
				got = append(got, f.Name)
			}
			got = append(got, fmt.Sprintf("%q", m.Text))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %s, want %s", c.event, got, c.want)
		}
	}
}

func FuzzEvent(f *testing.F) {
	for _, c := range events {
		f.Add([]byte(c.event))
	}
	f.Fuzz(func(t *testing.T, event []byte) {
		for _, m := range handleOne(t, event).got {
			if to, _ := parseTarget(m.Chat.To); !m.FromSelf && to != m.Chat.To {
				t.Errorf("no reply can go to %q", m.Chat.To)
			}
		}
	})
}
