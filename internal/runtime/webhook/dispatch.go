package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"reins/internal/base/retry"
	"reins/internal/core/run"
	"reins/internal/guard/address"
)

const (
	attemptTimeout = 15 * time.Second
	maxRetryAfter  = 2 * time.Minute
	maxReplyBytes  = 4 << 10
)

// dispatchBody is the JSON that an agent receives. The order of its fields is part of the format.
type dispatchBody struct {
	AgentID     string  `json:"agent_id"`
	TaskID      string  `json:"task_id"`
	Task        string  `json:"task"`
	CallbackURL string  `json:"callback_url"`
	ProgressURL string  `json:"progress_url"`
	SessionID   string  `json:"session_id"`
	Images      []image `json:"images,omitempty"`
	Kind        string  `json:"deliverable_kind,omitempty"` // for a pull worker
}

type image struct {
	MIME string `json:"mime"`
	Data []byte `json:"data_base64"`
}

func (t *task) body() (_ []byte, err error) {
	state := t.current()
	b := dispatchBody{
		AgentID: t.Agent.ID, TaskID: t.Run.ID, SessionID: t.Run.SessionID,
		CallbackURL: state.BaseURL + "/api/runtime/callback", ProgressURL: state.BaseURL + "/api/runtime/progress",
	}
	b.Task, err = t.Guard.Sanitize(t.ctx, run.WithInstructions(state.Instructions, strings.TrimSpace(t.Run.Message)))
	if err != nil {
		return nil, err
	}
	if t.Agent.Capabilities.Polls {
		b.Kind = "text"
	}
	for _, f := range t.Run.Attachments {
		data, err := t.File(t.ctx, f.ID)
		if err != nil {
			return nil, err
		}
		b.Images = append(b.Images, image{f.MIME, data})
	}
	return escapeNonASCII(run.JSON(b)), nil
}

// escapeNonASCII replaces non-ASCII characters in JSON with \u escapes. Simple agents decode each
// network chunk separately, which corrupts a multi-byte character that spans two chunks.
func escapeNonASCII(doc []byte) []byte {
	out := make([]byte, 0, len(doc))
	for _, r := range string(doc) {
		if r < utf8.RuneSelf {
			out = append(out, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

// sign makes a Standard Webhooks signature.
func sign(secret, id, timestamp string, body []byte) string {
	key, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, secretPrefix)) // Reins generated the secret, so it is valid
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// dispatch posts the task, with retries, until it is delivered, it fails permanently, or stop is
// closed.
func (t *task) dispatch(ctx context.Context, stop <-chan struct{}) error {
	delays := t.service.opts.RetryDelays
	for {
		select {
		case <-stop:
			return nil
		case <-time.After(time.Until(t.current().RetryAt)):
		}
		if delivered, err := t.isDelivered(); delivered || err != nil {
			return err
		}
		// The body is rebuilt for each attempt, so that a waiting run keeps no images in memory.
		body, err := t.body()
		if err != nil {
			return err
		}
		s, err := t.secret()
		if err != nil {
			return err
		}
		a := t.attempt(ctx, s, body)
		if ctx.Err() != nil && a.Status == 0 {
			a.Error = "the run ended before the reply came"
			a.final = true
		}
		err = t.step(func(state *checkpoint) []run.Event {
			state.Attempts++
			a.Attempt = state.Attempts
			a.final = a.final || state.Attempts > len(delays)
			state.Delivered = state.Delivered || a.Delivered
			if !a.final {
				jittered := run.DurationOf(0.8+0.4*rand.Float64(), time.Duration(delays[state.Attempts-1]))
				state.RetryAt = time.Now().Add(max(jittered, min(a.retryAfter, maxRetryAfter)))
			}
			event := run.NewEvent(run.StreamDispatch, a.Dispatch)
			event.Time = a.began
			return []run.Event{event}
		})
		if err == nil && a.Status == http.StatusGone {
			err = t.disable(a.url)
		}
		switch {
		case err != nil || a.Delivered:
			return err
		case a.final:
			return run.Errorf(run.CodeUndelivered, "the task was not delivered (attempt %d): %s", a.Attempt, a.Error)
		}
	}
}

// disable stops dispatches to a URL that answered 410 Gone. It does nothing if the agent has since
// shown that it has the task, or if the agent's URL has changed.
func (t *task) disable(url string) error {
	agent, _ := t.service.Agent(t.ctx, t.Agent.ID)
	if delivered, err := t.isDelivered(); delivered || err != nil || agent.WebhookURL != url {
		return err
	}
	return t.service.Store.DisableWebhook(t.ctx, t.Agent.ID, true)
}

// isDelivered reports whether the agent has the task. It also checks the store, because a callback is
// stored before the run is notified.
func (t *task) isDelivered() (bool, error) {
	callback, err := query(t, t.service.Store.Callback, t.Run.ID)
	return callback != nil || t.current().Delivered, err
}

// attempt is the outcome of one POST. If final is set, there is no retry.
type attempt struct {
	run.Dispatch
	url        string
	began      time.Time
	final      bool
	retryAfter time.Duration
}

func (t *task) attempt(ctx context.Context, s secret, body []byte) (a attempt) {
	ctx, cancel := context.WithTimeoutCause(ctx, attemptTimeout, fmt.Errorf("the webhook did not answer within %s", attemptTimeout))
	defer cancel()
	// Read the agent's current URL, to match the current secret. A URL that the owner has replaced
	// must never receive a new secret.
	agent, _ := t.service.Agent(t.ctx, t.Agent.ID)
	a = attempt{url: agent.WebhookURL, began: run.Now()}
	defer func() { a.Millis = time.Since(a.began).Milliseconds() }()
	resp, err := t.post(ctx, agent, s, body)
	if err != nil {
		_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
		_, badURL := errors.AsType[*run.FieldError](err)
		a.Error = cmp.Or(context.Cause(ctx), err).Error()
		a.final = badCertificate || badURL || errors.Is(err, address.ErrRefused)
		return a
	}
	defer func() { _ = resp.Body.Close() }()
	a.Status = resp.StatusCode
	if a.Status/100 == 2 {
		a.Delivered, a.final = true, true
		return a
	}
	reply, _ := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	clean, _ := t.service.opts.Scanner.Redact(strings.Join(strings.Fields(strings.ReplaceAll(string(reply), s.text, "[the secret]")), " "))
	a.Error = strings.TrimSuffix(fmt.Sprintf("the webhook answered %d: %.300s", a.Status, clean), ": ")
	a.final = a.Status != http.StatusRequestTimeout && a.Status != http.StatusTooManyRequests && a.Status < http.StatusInternalServerError
	a.retryAfter = retry.After(resp.Header)
	return a
}

func (t *task) post(ctx context.Context, agent run.Agent, s secret, body []byte) (*http.Response, error) {
	if !agent.Capabilities.Callback || agent.Capabilities.Polls {
		return nil, run.BadField("runtime", "is no longer webhook")
	}
	// Check the URL again, because the address rules may have tightened since it was saved.
	if err := (Push{t.service}).Check(agent); err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSpace(agent.WebhookURL), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	id := t.current().ID
	now := strconv.FormatInt(time.Now().Unix(), 10)
	req.Header = http.Header{
		"Content-Type": {"application/json"}, "User-Agent": {t.service.opts.UserAgent},
		"Webhook-Id": {id}, "Webhook-Timestamp": {now}, "Webhook-Signature": {sign(s.text, id, now, body)},
	}
	if send := agent.SendSecretHeader; send == nil || *send {
		req.Header.Set("X-Runtime-Secret", s.text)
	}
	return t.service.transport.RoundTrip(req)
}
