package model

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/run"
	"reins/internal/sse"
)

// send makes a request to the model's provider, with its key.
func (m *Model) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, m.provider.endpoint(path), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", m.catalog.userAgent)
	if m.provider.API == Anthropic {
		req.Header.Set("Anthropic-Version", anthropicVersion)
		req.Header.Set("X-Api-Key", m.provider.APIKey)
	} else if m.provider.APIKey != "" {
		req.Header.Set("Authorization", "Bearer "+m.provider.APIKey)
	}
	resp, err := m.catalog.client.Do(req)
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err // the URL may hold a key
	}
	return resp, err
}

// attempt makes one request. The usage counts even if it failed.
func (m *Model) attempt(ctx context.Context, req Request, body []byte, onText func(string)) (run.Message, run.Usage, *fault) {
	idle := time.Duration(cmp.Or(m.provider.IdleTimeout, run.Duration(2*time.Minute)))
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(idle, func() {
		cancel(fmt.Errorf("it sent nothing for %s (the provider's idle_timeout)", run.Duration(idle)))
	})
	defer watchdog.Stop()

	w := wireOf(m.provider.API)
	resp, err := m.send(ctx, http.MethodPost, w.path(), body)
	if err != nil {
		return run.Message{}, run.Usage{}, &fault{message: "did not answer: " + cmp.Or(context.Cause(ctx), err).Error()}
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		said, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
		return run.Message{}, run.Usage{}, classify(resp.StatusCode, resp.Header, m.withoutKey(string(said)))
	}

	r := &reply{onText: onText}
	err = m.read(r, w, watched{resp.Body, func() { watchdog.Reset(idle) }})
	var message run.Message
	if err == nil {
		r.leading.flush(r)
		message, err = r.message(req.Messages)
	}
	usage := m.measure(req, r, err == nil)
	if f, ok := errors.AsType[*fault](err); ok {
		return message, usage, f
	} else if err != nil {
		return message, usage, &fault{message: "failed: " + cmp.Or(context.Cause(ctx), err).Error()}
	}
	// Reading to the end lets the connection be used again.
	watchdog.Reset(100 * time.Millisecond)
	_, _ = io.Copy(io.Discard, resp.Body)
	return message, usage, nil
}

// read takes in a stream, or the one JSON document that some servers send instead.
func (m *Model) read(r *reply, w wire, body io.Reader) error {
	buffered := bufio.NewReader(body)
	first, err := buffered.Peek(1)
	if errors.Is(err, io.EOF) {
		return errors.New("its reply was empty")
	} else if err != nil {
		return err
	}
	if strings.ContainsRune("{[<", rune(first[0])) {
		whole, err := io.ReadAll(io.LimitReader(buffered, sse.MaxEventBytes))
		if err == nil {
			err = m.take(r, w, sse.Event{Data: whole})
		}
		if err == nil && !r.done {
			err = errors.New("its reply holds no message: " + oneLine(m.withoutKey(string(whole))))
		}
		return err
	}
	for events := sse.NewReader(buffered); !r.done; {
		event, err := events.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := m.take(r, w, event); err != nil {
			return err
		}
	}
	return nil
}

func (m *Model) take(r *reply, w wire, event sse.Event) error {
	text := string(bytes.TrimSpace(event.Data))
	switch {
	case text == "":
		return nil
	case text == "[DONE]":
		r.done = true
		return nil
	case !json.Valid(event.Data):
		return errors.New("its reply is not in the " + string(m.provider.API) + " API's format: " + oneLine(m.withoutKey(text)))
	}
	data := gjson.Parse(strings.ToValidUTF8(text, "\uFFFD"))
	if event.Name == "error" || data.Get("error").Type != gjson.Null || data.Get("object").Str == "error" {
		return classify(0, nil, m.withoutKey(text))
	}
	return cmp.Or(w.decode(r, data), r.check())
}

// measure returns what the server counted, priced. What it did not count,
// because it never does or was cut off, is estimated.
func (m *Model) measure(req Request, r *reply, whole bool) run.Usage {
	u := r.usage
	if u.Tokens() == u.OutputTokens && (whole || r.size > 0) {
		u.InputTokens = int64(req.Tokens())
	}
	if u.OutputTokens == 0 || !whole {
		u.OutputTokens = max(u.OutputTokens, int64((r.size+BytesPerToken-1)/BytesPerToken))
	}
	u.CostUSD = m.settings.Price.Cost(u)
	return u
}

func (m *Model) withoutKey(text string) string {
	if len(m.provider.APIKey) < 8 {
		return text
	}
	return strings.ReplaceAll(text, m.provider.APIKey, "[the API key]")
}

// watched calls alive each time that something is read.
type watched struct {
	io.Reader
	alive func()
}

func (w watched) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if n > 0 {
		w.alive()
	}
	return n, err
}
