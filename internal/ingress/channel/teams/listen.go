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

	"reins/internal/ingress/channel"
)

const (
	loginTimeout = 20 * time.Second
	// minRecheckInterval is the shortest time between logins caused by failed sends.
	minRecheckInterval = 30 * time.Second
)

// listener is the state of one call of Listen, which ServeHTTP uses for the requests that arrive
// during it.
type listener struct {
	channel.Inbox
	ctx context.Context
}

// Listen implements channel.Adapter. It keeps the token and the keys fresh, and returns when it
// cannot. A failed send only makes it log in early. Teams may never redeliver a message, so a
// failure to send must not stop the adapter from receiving.
func (a *adapter) Listen(ctx context.Context, in channel.Inbox) error {
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.listener = nil
	}()
	rechecking := false
	for {
		token, lifetime, err := a.login(ctx)
		if err != nil {
			return err
		}
		if err := a.keys.refresh(ctx); err != nil {
			return channel.Retryable(0, "cannot get the keys that sign activities (check the network, and openid_url if it is set): %v", err)
		}
		a.offers.prune()

		a.mu.Lock()
		a.token = token
		if a.listener == nil {
			a.listener = &listener{in, ctx}
			in.Connected(channel.Account{ID: a.settings.AppID})
		}
		a.mu.Unlock()

		rechecking = a.waitForRenewal(ctx, lifetime, rechecking)
		if ctx.Err() != nil {
			return nil
		}
	}
}

// waitForRenewal waits until a token with the given lifetime is due for renewal, or a recheck is
// requested, and reports whether it was a recheck. After one recheck, the next is delayed by
// minRecheckInterval.
func (a *adapter) waitForRenewal(ctx context.Context, lifetime time.Duration, afterRecheck bool) (rechecking bool) {
	due := time.After(lifetime * 5 / 6)
	recheck := a.recheck
	var cooldown <-chan time.Time
	if afterRecheck {
		recheck = nil
		cooldown = time.After(minRecheckInterval)
	}
	for {
		select {
		case <-cooldown:
			recheck = a.recheck
		case <-recheck:
			return true
		case <-due:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// login gets the bot's token.
func (a *adapter) login(ctx context.Context) (token string, lifetime time.Duration, err error) {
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
	var reply struct {
		Token       string  `json:"access_token"`
		Seconds     float64 `json:"expires_in"`
		Error       string  `json:"error"`
		Description string  `json:"error_description"`
	}
	_ = json.Unmarshal(body, &reply) // missing fields are detected below
	detail, _, _ := strings.Cut(a.redact(req, cmp.Or(reply.Description, reply.Error)), "Trace ID:")
	switch status := resp.StatusCode; {
	case reply.Error != "" && (status == http.StatusBadRequest || status == http.StatusUnauthorized):
		return "", 0, channel.Refused("Microsoft refuses the bot's credentials "+
			"(check app_id, app_password and tenant_id; a client secret expires): %.400s", strings.TrimSpace(detail))
	case status != http.StatusOK:
		err := channel.StatusError(status, resp.Header, detail)
		return "", 0, channel.Retryable(retryAfter(err), "Microsoft's sign-in service gave no token: %v", err)
	case reply.Token == "":
		return "", 0, errors.New("the sign-in service's answer has no token: check token_url")
	}
	return reply.Token, time.Duration(min(max(reply.Seconds, 60), keysMaxAge.Seconds())) * time.Second, nil
}

// retryAfter returns the wait that an error asks for, if any.
func retryAfter(err error) time.Duration {
	if failure, ok := errors.AsType[*channel.ServiceError](err); ok {
		return failure.RetryAfter
	}
	return 0
}

func (a *adapter) bearer() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return "Bearer " + a.token
}

// redact removes credentials from the text of a response. It takes the token from the request,
// because the adapter may have renewed its own since.
func (a *adapter) redact(req *http.Request, detail string) string {
	token := strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")
	for _, secret := range []string{a.settings.AppPassword, url.QueryEscape(a.settings.AppPassword), token} {
		if secret != "" {
			detail = strings.ReplaceAll(detail, secret, "[redacted]")
		}
	}
	return detail
}
