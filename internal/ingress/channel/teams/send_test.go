package teams

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/channeltest"
	"reins/internal/ingress/channel/teams/teamstest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestSendErrors(t *testing.T) {
	other := teamstest.New(t)
	for status, want := range map[int]string{
		200: "ok", 307: "refused", 400: "refused", 401: "later 3s", 403: "refused", 404: "refused", 412: "later 0s", 413: "refused",
		429: "later 3s", 502: "later 3s", 503: "later 3s", 504: "unknown", 0: "unknown",
	} {
		b := listening(t, func(s *Settings) {
			s.APIURL = serve(t, func(w http.ResponseWriter, r *http.Request) {
				if status == 0 {
					panic(http.ErrAbortHandler)
				}
				w.Header().Set("Retry-After", "3")
				w.Header().Set("Location", other.URL)
				http.Error(w, fmt.Sprintf(`{"error":{"code":"Code","message":%q}}`, r.Header.Get("Authorization")), status)
			})
		})
		err := b.say("conversation:a:1")
		expect.Equal(t, fmt.Sprint(status), outcome(err), want)
		if status > 200 && !strings.Contains(err.Error(), "Code: Bearer [redacted]") {
			t.Errorf("%d: %v", status, err)
		}
		if err := b.say("user:" + teamstest.Owner); outcome(err) == "unknown" {
			t.Errorf("%d: a chat that was not opened may have had a message: %v", status, err)
		}
	}
	expect.Equal(t, "redirects followed", len(other.Requests("")), 0)
}

func TestAFailedSendRenewsTheTokenAndKeepsListening(t *testing.T) {
	b := listening(t, nil)
	old := b.bearer()
	b.fake.ExpireTokens()
	expect.Equal(t, "with the old token", outcome(b.say("conversation:a:1")), "later 0s")
	b.hear(b.hello())
	reinstest.Until(t, "there is a new token", func() bool { return b.bearer() != old })
	expect.Equal(t, "with the new one", outcome(b.say("conversation:a:1")), "ok")
	expect.Equal(t, "Listen has ended", len(b.ended), 0)
}

func TestReachingPeople(t *testing.T) {
	b := listening(t, func(s *Settings) { s.TenantID = "" })
	expect.Equal(t, "with no tenant", outcome(b.say("user:"+teamstest.Guest)), "refused")

	// A message in a group tells the tenant and the region, and is no way to reach its sender alone.
	inGroup := b.fake.Activity(channeltest.Incoming{From: teamstest.Guest, Group: teamstest.GroupChat})
	for range 2 {
		b.hear(inGroup)
		expect.Equal(t, "a send", b.say("user:"+teamstest.Guest), nil)
	}
	expect.Equal(t, "messages to the guest", len(b.fake.Sent(teamstest.Guest)), 2)
	expect.Equal(t, "requests, of which one opens the chat", len(b.fake.Requests(teamstest.Region)), 3)

	// The owner installs the app for somebody else.
	b.hear(b.hello())
	installed := b.fake.Activity(channeltest.Incoming{From: teamstest.Stranger})
	installed["type"], installed["from"] = "installationUpdate", b.hello()["from"]
	b.hear(installed)
	for _, to := range []string{"user:" + teamstest.Owner, "user:" + teamstest.Member(teamstest.Owner), "conversation:" + teamstest.Chat(teamstest.Stranger)} {
		expect.Equal(t, to, b.say(to), nil)
	}
	expect.Equal(t, "messages to the owner", len(b.fake.Sent(teamstest.Owner)), 2)
}

func TestAConnectorThatIsNoLongerAllowed(t *testing.T) {
	other := teamstest.New(t)
	before, after := listening(t, func(s *Settings) { s.ServiceURLs = []string{other.URL} }), listening(t, nil)
	to := before.hear(other.Activity(channeltest.Incoming{From: teamstest.Owner})).Chat.To
	after.stored = before.stored
	expect.Equal(t, "the send", after.say(to), nil)
	expect.Equal(t, "requests to it", len(other.Requests("")), 0)
}

func (b *bench) sendData(to string, data []byte) error {
	f := run.NewFile("f.bin", "", data)
	_, err := b.Send(b.t.Context(), channel.Post{Address: channel.Address{To: to}, Key: f.ID, File: &f})
	return err
}

func TestHowFilesGo(t *testing.T) {
	picture := func(width, padding int) []byte {
		var data bytes.Buffer
		_ = png.Encode(&data, image.NewGray(image.Rect(0, 0, width, 1)))
		return append(data.Bytes(), make([]byte, padding)...)
	}
	b := listening(t, nil)
	for name, c := range map[string]struct {
		data []byte
		want [2]string // to a person, and to a channel
	}{
		"a small image": {picture(1024, 0), [2]string{"shown", "shown"}},
		"a wide image":  {picture(1025, 0), [2]string{"offered", "shown"}},
		"a heavy image": {picture(1, maxImageBytes), [2]string{"offered", "refused"}},
		"a document":    {[]byte("text"), [2]string{"offered", "refused"}},
		"nothing":       {nil, [2]string{"refused", "refused"}},
	} {
		for i, to := range []string{"user:" + teamstest.Owner, "conversation:" + teamstest.Channel} {
			offers := len(b.fake.Offers())
			got := outcome(b.sendData(to, c.data))
			if sent := b.fake.Sent(""); got == "ok" && bytes.Equal(sent[len(sent)-1].File.Data, c.data) {
				got = []string{"shown", "offered"}[len(b.fake.Offers())-offers]
			}
			expect.Equal(t, name+" to "+to, got, c.want[i])
		}
	}
}

func TestConsent(t *testing.T) {
	b, other := listening(t, nil), teamstest.New(t)
	b.fake.HoldOffers()
	for range 2 {
		expect.Equal(t, "an offer", b.sendData("user:"+teamstest.Owner, []byte("text")), nil)
	}
	first, second := b.fake.Offers()[0], b.fake.Offers()[1]
	answer := func(o teamstest.Offer, action string) int { return b.fake.Send(b.fake.Consent(o, action)) }

	claimed := first
	claimed.Person = teamstest.Guest
	expect.Equal(t, "from another chat", answer(claimed, "accept"), http.StatusGone)
	elsewhere := b.fake.Consent(first, "accept")
	elsewhere["value"] = other.Consent(first, "accept")["value"]
	expect.Equal(t, "to another host", b.fake.Send(elsewhere), http.StatusBadGateway)
	expect.Equal(t, "requests to it", len(other.Requests("")), 0)
	b.fake.Outage(true)
	expect.Equal(t, "in an outage", answer(first, "accept"), http.StatusBadGateway)
	b.fake.Outage(false)

	expect.Equal(t, "accepted", answer(first, "accept"), http.StatusOK)
	expect.Equal(t, "accepted again", answer(first, "accept"), http.StatusGone)
	expect.Equal(t, "declined", answer(second, "decline"), http.StatusOK)
	left, _ := os.ReadDir(b.offers.dir)
	expect.Equal(t, "uploads, cards removed and files left", fmt.Sprint(len(b.fake.Requests("PUT")), len(b.fake.Requests("DELETE")), len(left)), "1 2 0")
}

func TestSweep(t *testing.T) {
	for name, c := range map[string]struct {
		age  time.Duration
		size int64
		kept bool
	}{"recent": {offerLasts - time.Hour, 1, true}, "old": {offerLasts + time.Hour, 1, false}, "in the way": {time.Hour, maxOfferBytes, false}} {
		o := offers{t.TempDir()}
		then, path := time.Now().Add(-c.age), o.path("chat", "first")
		for _, err := range []error{o.put("chat", "first", nil), os.Truncate(path, c.size), os.Chtimes(path, then, then), o.put("chat", "second", []byte("x"))} {
			expect.Equal(t, "the error", err, nil)
		}
		_, first := os.Stat(path)
		_, second := os.Stat(o.path("chat", "second"))
		expect.Equal(t, name, [2]bool{first == nil, second == nil}, [2]bool{c.kept, true})
	}
}
