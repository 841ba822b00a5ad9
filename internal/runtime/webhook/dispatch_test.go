package webhook

import (
	"context"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"reins/internal/core/run"
	"reins/internal/guard/address"
)

func TestThePublicSignatureVector(t *testing.T) {
	got := sign(secretPrefix+"MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`))
	if want := "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// attemptAt makes one attempt at a name that resolves to ip. No connection is
// made: the dialler gives a pipe that never answers.
func attemptAt(t *testing.T, ip string, allowPrivate bool) (a attempt, dialled bool) {
	r := New(Options{Addresses: address.Guard{
		AllowPrivate: allowPrivate,
		Resolve:      func(context.Context, string) ([]netip.Addr, error) { return []netip.Addr{netip.MustParseAddr(ip)}, nil },
		Dial: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, far) }()
			dialled = true
			return near, nil
		},
	}})
	defer r.Close()
	url := map[bool]string{false: "https", true: "http"}[allowPrivate] + "://agent.example/hook?key=private"
	r.Agent = func(context.Context, string) (run.Agent, error) {
		return run.Agent{Capabilities: capabilities, WebhookURL: url}, nil
	}
	a = (&task{service: r}).attempt(t.Context(), secret{text: secretPrefix}, []byte("{}"))
	return a, dialled
}

func TestANameThatLeadsToARefusedAddressFailsAtOnce(t *testing.T) {
	for ip, allowPrivate := range map[string]bool{"10.0.0.1": false, "::ffff:127.0.0.1": false, "64:ff9b::a00:1": false, "2002:a00:1::": false, "169.254.1.1": true} {
		if a, dialled := attemptAt(t, ip, allowPrivate); dialled || !a.final || !strings.HasPrefix(a.Error, "address refused") || strings.Contains(a.Error, "key=") {
			t.Errorf("%s: dialled %v, %+v", ip, dialled, a)
		}
	}
}

func TestAnAttemptTimesOutAndIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, _ := attemptAt(t, "10.0.0.1", true)
		if a.final || a.Millis != (15*time.Second).Milliseconds() || a.Error != "the webhook did not answer within 15s" {
			t.Errorf("got %+v", a)
		}
	})
}
