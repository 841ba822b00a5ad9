package teams

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"reins/internal/ingress/channel"
)

const (
	callTimeout    = 45 * time.Second
	maxAnswerBytes = 64 << 10
)

func (ref reference) activities() string {
	return ref.ServiceURL + "/v3/conversations/" + url.PathEscape(ref.Conversation) + "/activities"
}

// call makes a request of a connector, and returns the id in its answer, if
// there is one. The address is from a reference, and so may have the token.
func (a *adapter) call(ctx context.Context, method, address string, payload any) (id string, err error) {
	var data []byte
	if payload != nil {
		data, err = json.Marshal(payload)
		if err != nil {
			return "", channel.Refused("%w", err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(data))
	if err != nil {
		return "", channel.Refused("%w", channel.WithoutURL(err))
	}
	req.Header.Set("Authorization", a.bearer())
	req.Header.Set("Content-Type", "application/json")
	resp, body, err := a.do(req)
	if err != nil || resp.StatusCode >= 500 || resp.StatusCode == http.StatusUnauthorized {
		if ctx.Err() != context.Canceled { // as the typing indicator is, at each run's end
			a.raiseDoubt()
		}
	}
	if err != nil {
		return "", err
	}
	var answer struct {
		ID, Message string
		Error       struct{ Code, Message string }
	}
	_ = json.Unmarshal(body, &answer) // the status says enough
	if resp.StatusCode/100 == 2 {
		return answer.ID, nil
	}
	said := a.scrub(req, strings.Trim(answer.Error.Code+": "+cmp.Or(answer.Error.Message, answer.Message), ": "))
	err = channel.StatusError(resp.StatusCode, resp.Header, said)
	switch resp.StatusCode {
	case http.StatusPreconditionFailed: // it met another change to the conversation
		return "", channel.Retryable(0, "%v", err)
	case http.StatusUnauthorized:
		return "", fmt.Errorf("%w (check tenant_id, and that the Azure Bot has the Teams channel)", err)
	}
	return "", err
}

// do returns a response with the start of its body, or as much of that as came.
func (a *adapter) do(req *http.Request) (*http.Response, []byte, error) {
	resp, err := a.http.Do(req)
	if err != nil {
		return nil, nil, channel.WithoutURL(err)
	}
	defer func() { _ = resp.Body.Close() }()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	return resp, body, nil
}
