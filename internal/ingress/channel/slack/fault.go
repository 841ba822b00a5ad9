package slack

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/slack-go/slack"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

// apiClient makes the library's requests. It classifies a failing status itself,
// while the headers are at hand, and follows no redirect, since a request's body
// holds the token.
type apiClient struct{ client http.Client }

func (c apiClient) Do(req *http.Request) (*http.Response, error) {
	resp, err := channel.WithoutRedirects(&c.client).Do(req)
	if err != nil {
		return nil, channel.WithoutURL(err)
	}
	if resp.StatusCode != http.StatusOK {
		_ = resp.Body.Close()
		return nil, channel.StatusError(resp.StatusCode, resp.Header, http.StatusText(resp.StatusCode))
	}
	return resp, nil
}

// advice says what to do about the refusals that a person can mend.
var advice = map[string]string{
	"channel_not_found":     ": check the ID, and invite the app if the channel is private",
	"not_in_channel":        ": invite the app to the channel",
	"messages_tab_disabled": ": switch the Messages tab on under App Home in the app's settings",
}

// classify makes a Fault of an answer with "ok": false to a call with the bot's
// token, unless the call may have worked. Other errors pass.
func classify(err error) error {
	said, ok := errors.AsType[slack.SlackErrorResponse](err)
	if !ok {
		return err
	}
	if problem := tokenProblem("bot_token", said); problem != "" {
		if said.Needed == "files:write" { // a file that waited would hold its chat's text up
			return channel.Refused("%s", problem)
		}
		return channel.Retryable(0, "%s", problem)
	}
	text := "Slack answered " + run.Clip(said.Err, 100) + advice[said.Err]
	switch said.Err {
	case "fatal_error", "internal_error": // documented as perhaps done in part
		return errors.New(text)
	case "ratelimited", "rate_limited":
		return channel.Retryable(time.Second, "%s", text)
	case "service_unavailable", "request_timeout", "org_login_required", "team_added_to_org", "accesslimited":
		return channel.Retryable(0, "%s", text)
	}
	return channel.Refused("%s", text)
}

// cannotConnect explains the failure of a call that Listen made with a key's token.
func cannotConnect(key string, err error) error {
	said, _ := errors.AsType[slack.SlackErrorResponse](err)
	if problem := tokenProblem(key, said); problem != "" {
		return channel.Refused("%s", problem)
	}
	if said.Err != "" {
		return fmt.Errorf("cannot connect with %s: %w", key, classify(err))
	}
	return fmt.Errorf("cannot reach Slack (%w): check the network, and api_url if it is set", err)
}

// tokenProblem says what to do if an answer blames a key's token, and is "" otherwise.
func tokenProblem(key string, said slack.SlackErrorResponse) string {
	switch said.Err {
	case "invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "not_allowed_token_type":
		return fmt.Sprintf("Slack refused %s (%s): copy a current one from the app's settings, and restart the gateway", key, said.Err)
	case "missing_scope":
		return fmt.Sprintf("%s lacks the scope %.100s: add it in the app's settings, and reinstall the app", key, said.Needed)
	}
	return ""
}
