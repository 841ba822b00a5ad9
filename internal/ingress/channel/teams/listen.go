package teams

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"reins/internal/base/wake"
	"reins/internal/ingress/channel"
)

const (
	loginTimeout = 20 * time.Second
	// doubtRest is the least time between the logins that failed sends bring about.
	doubtRest = 30 * time.Second
)

// listener is a call of Listen, for the requests that come during it.
type listener struct {
	channel.Inbox
	ctx context.Context
}

// Listen implements channel.Adapter. It keeps the token and the keys fresh, and
// ends when it cannot. A failed send only has it log in early: Teams may not
// offer a message again, so trouble on the way out must not close the way in.
func (a *adapter) Listen(ctx context.Context, in channel.Inbox) error {
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.listener = nil
	}()
	for doubted := false; ; {
		token, lasts, err := a.login(ctx)
		if err != nil {
			return err
		}
		if err := a.keys.refresh(ctx); err != nil {
			return channel.Retryable(0, "cannot get the keys that sign activities (check the network, and openid_url if it is set): %v", err)
		}
		a.offers.sweep()

		a.mu.Lock()
		a.token = token
		if a.listener == nil {
			a.listener = &listener{in, ctx}
			in.Connected(channel.Account{ID: a.settings.AppID})
		}
		a.mu.Unlock()

		doubted = a.rest(ctx, lasts, doubted)
		if ctx.Err() != nil {
			return nil
		}
	}
}

// rest waits until a token that lasts so long is due to be renewed, or is
// doubted. One that doubt has brought is not doubted again at once.
func (a *adapter) rest(ctx context.Context, lasts time.Duration, afterDoubt bool) (doubted bool) {
	due, doubt := time.After(lasts*5/6), a.doubt
	var rested <-chan time.Time
	if afterDoubt {
		doubt, rested = nil, time.After(doubtRest)
	}
	for {
		select {
		case <-rested:
			doubt = a.doubt
		case <-doubt:
			return true
		case <-due:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

func (a *adapter) raiseDoubt() {
	wake.Up(a.doubt)
}

// login gets the bot's token.
func (a *adapter) login(ctx context.Context) (token string, lasts time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	form := url.Values{
		"grant_type": {"client_credentials"}, "scope": {issuer + "/.default"},
		"client_id": {a.settings.AppID}, "client_secret": {a.settings.AppPassword},
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, a.settings.TokenURL, strings.NewReader(form.Encode()))
	if err != nil {
		return "", 0, channel.WithoutURL(err)
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, body, err := a.do(req)
	if err != nil {
		return "", 0, fmt.Errorf("cannot reach Microsoft's sign-in service (check the network, and token_url if it is set): %w", err)
	}
	var answer struct {
		Token       string  `json:"access_token"`
		Seconds     float64 `json:"expires_in"`
		Error       string  `json:"error"`
		Description string  `json:"error_description"`
	}
	_ = json.Unmarshal(body, &answer) // what is missing shows below
	said, _, _ := strings.Cut(a.scrub(req, cmp.Or(answer.Description, answer.Error)), "Trace ID:")
	switch status := resp.StatusCode; {
	case answer.Error != "" && (status == http.StatusBadRequest || status == http.StatusUnauthorized):
		return "", 0, channel.Refused("Microsoft refuses the bot's credentials (check app_id, app_password and tenant_id; a client secret expires): %.400s", strings.TrimSpace(said))
	case status != http.StatusOK:
		err := channel.StatusError(status, resp.Header, said)
		return "", 0, channel.Retryable(waitOf(err), "Microsoft's sign-in service gave no token: %v", err)
	case answer.Token == "":
		return "", 0, errors.New("the sign-in service's answer has no token: check token_url")
	}
	return answer.Token, time.Duration(min(max(answer.Seconds, 60), keysLast.Seconds())) * time.Second, nil
}

// waitOf returns the wait that a failure asks for, if any.
func waitOf(err error) time.Duration {
	if fault, ok := errors.AsType[*channel.Fault](err); ok {
		return fault.After
	}
	return 0
}

func (a *adapter) bearer() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return "Bearer " + a.token
}

// scrub takes the credentials out of the answer to a request. The token is the
// request's own, since the adapter may have another by now.
func (a *adapter) scrub(req *http.Request, said string) string {
	token := strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")
	for _, secret := range []string{a.settings.AppPassword, url.QueryEscape(a.settings.AppPassword), token} {
		if secret != "" {
			said = strings.ReplaceAll(said, secret, "[redacted]")
		}
	}
	return said
}
