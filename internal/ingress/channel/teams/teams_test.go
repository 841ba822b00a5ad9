package teams

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/channeltest"
	"reins/internal/ingress/channel/markup"
	"reins/internal/ingress/channel/teams/teamstest"
	"reins/internal/testkit/expect"
)

// bench is an adapter on a fake. It stands in for the hub.
type bench struct {
	*adapter
	t         *testing.T
	fake      *teamstest.Fake
	endpoint  string
	connected chan struct{}
	ended     chan error

	lock     sync.Mutex
	stored   map[string]string
	messages []channel.Message
	ignored  []string
	broken   error
}

func newBench(t *testing.T, change func(*Settings)) *bench {
	b := &bench{t: t, fake: teamstest.New(t), stored: map[string]string{}, connected: make(chan struct{}, 1), ended: make(chan error, 1)}
	s := Settings{
		AppID: teamstest.AppID, AppPassword: " " + teamstest.Password + "\n", TenantID: teamstest.Tenant,
		APIURL: b.fake.URL + "/teams/", TokenURL: b.fake.URL + "/token", OpenIDURL: b.fake.URL + "/openid",
	}
	if change != nil {
		change(&s)
	}
	opened, err := s.Open(channel.Env{HTTP: channel.NewHTTPClient("test"), State: b, Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	b.adapter = opened.(*adapter)
	b.endpoint = serve(t, b.ServeHTTP)
	b.fake.CallAt(b.endpoint)
	return b
}

func listening(t *testing.T, change func(*Settings)) *bench {
	b := newBench(t, change)
	go func() { b.ended <- b.Listen(t.Context(), b) }()
	select {
	case <-b.connected:
	case err := <-b.ended:
		t.Fatal(err)
	}
	return b
}

func serve(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func (b *bench) Connected(channel.Account) { b.connected <- struct{}{} }

func (b *bench) Receive(_ context.Context, m channel.Message) error {
	b.lock.Lock()
	defer b.lock.Unlock()
	b.messages = append(b.messages, m)
	return b.broken
}

func (b *bench) Ignore(reason, _ string) {
	b.lock.Lock()
	defer b.lock.Unlock()
	b.ignored = append(b.ignored, reason)
}

func (b *bench) Get(_ context.Context, name string) (string, error) {
	b.lock.Lock()
	defer b.lock.Unlock()
	return b.stored[name], nil
}

func (b *bench) Set(_ context.Context, name, value string) error {
	b.lock.Lock()
	defer b.lock.Unlock()
	b.stored[name] = value
	return nil
}

func (b *bench) hello() teamstest.Object {
	return b.fake.Activity(channeltest.Incoming{ID: 1, From: teamstest.Owner, Text: "hello"})
}

// hear requires an activity to be taken, and returns the latest message.
func (b *bench) hear(act teamstest.Object) channel.Message {
	b.t.Helper()
	if status := b.fake.Send(act); status != http.StatusOK {
		b.t.Fatalf("the activity got a %d", status)
	}
	b.lock.Lock()
	defer b.lock.Unlock()
	return b.messages[len(b.messages)-1]
}

func (b *bench) say(to string) error {
	_, err := b.Send(b.t.Context(), channel.Post{Address: channel.Address{To: to}, Piece: markup.Piece{Text: "hi"}})
	return err
}

// outcome names how the hub would take an error.
func outcome(err error) string {
	switch fault, known := errors.AsType[*channel.Fault](err); {
	case err == nil:
		return "ok"
	case !known:
		return "unknown"
	case fault.Final:
		return "refused"
	default:
		return fmt.Sprint("later ", fault.After)
	}
}

func TestSettings(t *testing.T) {
	for field, change := range map[string]func(*Settings){
		"app_id":         func(s *Settings) { s.AppID = teamstest.Password },
		"app_password":   func(s *Settings) { s.AppPassword = " " },
		"Secret ID":      func(s *Settings) { s.AppPassword = teamstest.Owner },
		"tenant_id":      func(s *Settings) { s.TenantID = "example.onmicrosoft.com" },
		"api_url":        func(s *Settings) { s.APIURL = "connector" },
		"token_url":      func(s *Settings) { s.TokenURL = "ftp://example.com" },
		"openid_url":     func(s *Settings) { s.OpenIDURL = "http://example.com/openid" },
		"service_urls.1": func(s *Settings) { s.ServiceURLs = []string{"https://example.com", "example.com"} },
	} {
		s := Settings{AppID: teamstest.AppID, AppPassword: teamstest.Password}
		change(&s)
		if err := s.tidy(); err == nil || !strings.Contains(err.Error(), field) || strings.Contains(err.Error(), teamstest.Password) {
			t.Errorf("%s: %v", field, err)
		}
	}
	for tenant, want := range map[string]string{"": "botframework.com", strings.ToUpper(teamstest.Tenant): teamstest.Tenant} {
		s := Settings{AppID: teamstest.AppID, AppPassword: teamstest.Password, TenantID: tenant}
		expect.Equal(t, "the error", s.tidy(), nil)
		expect.Equal(t, "token_url", s.TokenURL, "https://login.microsoftonline.com/"+want+"/oauth2/v2.0/token")
	}
}

func TestIDs(t *testing.T) {
	const owner = teamstest.Owner
	for text, want := range map[string][3]string{ // as a person, a group and a target
		strings.ToUpper(owner):          {owner, "", "user:" + owner},
		"user:29:1AbC":                  {"29:1AbC", "", "user:29:1AbC"},
		"19%3AAbC%40thread.tacv2":       {"", "19:AbC@thread.tacv2", "conversation:19:AbC@thread.tacv2"},
		"conversation:19:A;messageid=7": {"", "", "conversation:19:A;messageid=7"},
		"conversation:" + owner:         {"", "", "conversation:" + owner},
		"a:1AbC":                        {"", "", "conversation:a:1AbC"},
		"user:ann@example.com":          {},
		"conversation:..":               {},
		"conversation:":                 {},
		"general":                       {},
	} {
		var got [3]string
		for i, parse := range []func(string) (string, error){parsePerson, parseGroup, parseTarget} {
			id, err := parse(text)
			expect.Equal(t, text+" has an error", err != nil, want[i] == "")
			got[i] = id
		}
		expect.Equal(t, text, got, want)
	}
}

func TestHosts(t *testing.T) {
	h := newHosts([]string{"https://proxy.example:8443/teams", " "})
	for address, want := range map[string][2]bool{ // a connector, a drive
		"https://smba.trafficmanager.net/emea/x":          {true, false},
		"https://smba.infra.gcc.teams.microsoft.com/gcc":  {true, false},
		"https://proxy.example:8443/amer":                 {true, true},
		"https://contoso-my.sharepoint.com/personal/x":    {false, true},
		"https://proxy.example/teams":                     {},
		"http://smba.trafficmanager.net/emea":             {},
		"https://other.trafficmanager.net/emea":           {},
		"https://smba.trafficmanager.net.example/emea":    {},
		"https://smba.trafficmanager.net@other.example/":  {},
		"http://contoso.sharepoint.com/x":                 {},
		"https://other.example/contoso.sharepoint.com":    {},
		"https://contoso.sharepoint.com.other.example/x/": {},
		"": {},
	} {
		expect.Equal(t, address, [2]bool{h.isConnector(address), h.isDrive(address)}, want)
	}
}

func TestListenSaysWhatIsWrong(t *testing.T) {
	answering := func(status int, body string) string {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "7")
			http.Error(w, body, status)
		})
	}
	for _, c := range []struct {
		change        func(*Settings)
		outcome, says string
	}{
		{func(s *Settings) { s.AppPassword = "wrong" }, "refused", "AADSTS7000215"},
		{func(s *Settings) { s.TokenURL = answering(400, `{"error":"bad `+teamstest.Password+`"}`) }, "refused", "app_password"},
		{func(s *Settings) { s.TokenURL = answering(429, "") }, "later 7s", "429"},
		{func(s *Settings) { s.TokenURL = answering(403, "a proxy's page") }, "later 0s", "403"},
		{func(s *Settings) { s.TokenURL = answering(200, "{}") }, "unknown", "token_url"},
		{func(s *Settings) { s.OpenIDURL = answering(404, "") }, "later 0s", "openid_url"},
		{func(s *Settings) { s.OpenIDURL = answering(200, "{}") }, "later 0s", "jwks_uri"},
	} {
		b := newBench(t, c.change)
		err := b.Listen(t.Context(), b)
		if outcome(err) != c.outcome || !strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), teamstest.Password) {
			t.Errorf("got %s: %v; want %s: %s", outcome(err), err, c.outcome, c.says)
		}
		expect.Equal(t, "the answer meanwhile", b.fake.Send(b.hello()), http.StatusServiceUnavailable)
	}
}

func TestWhenTheTokenIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &adapter{doubt: make(chan struct{}, 1)}
		rest := func(afterDoubt bool) string {
			start := time.Now()
			doubted := a.rest(t.Context(), time.Hour, afterDoubt)
			return fmt.Sprint(time.Since(start), doubted)
		}
		expect.Equal(t, "left alone", rest(false), "50m0s false")
		a.raiseDoubt()
		expect.Equal(t, "in doubt", rest(false), "0s true")
		a.raiseDoubt()
		expect.Equal(t, "in doubt again", rest(true), "30s true")
	})
}
