package signal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"reins/internal/base/sse"
	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

// cursorNote has the id of the last event that was stored, if the daemon gives
// ids. Such a daemon sends again what came after it.
const cursorNote = "event"

// Listen implements channel.Adapter.
func (a *adapter) Listen(ctx context.Context, in channel.Inbox) error {
	l := listener{adapter: a, in: in}
	cursor, err := a.notes.Get(ctx, cursorNote)
	if err == nil {
		l.people, err = loadPeople(ctx, a.notes)
	}
	if err != nil {
		return err
	}

	connection, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	watchdog := time.AfterFunc(a.silence, func() { hangUp(fmt.Errorf("it has said nothing for %s", a.silence)) })
	defer watchdog.Stop()
	stream, err := a.subscribe(connection, cursor)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	in.Connected(channel.Account{ID: a.account})

	for events := sse.NewReader(watched{stream, watchdog, a.silence}); ; {
		e, err := events.Next()
		if err != nil {
			return fmt.Errorf("the connection to signal-cli ended (%w): check that its daemon still runs", err)
		}
		if e.Name != "receive" && e.Name != "" {
			continue
		}
		passed, err := l.take(ctx, e.Data)
		if err == nil && passed && e.ID != "" && run.CheckName("", e.ID, 256) == nil {
			err = a.notes.Set(ctx, cursorNote, e.ID)
		}
		if err != nil {
			return err
		}
	}
}

// subscribe opens the account's event stream.
func (a *adapter) subscribe(ctx context.Context, cursor string) (io.ReadCloser, error) {
	// Some versions decode the query twice, and so take the number's plus for a space.
	once := url.QueryEscape(a.account)
	for _, account := range []string{once, url.QueryEscape(once)} {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.base+"/api/v1/events?account="+account, nil)
		if err != nil {
			return nil, channel.WithoutURL(err)
		}
		req.Header.Set("Accept", "text/event-stream")
		if cursor != "" {
			req.Header.Set("Last-Event-ID", cursor)
		}
		resp, err := a.client.Do(req)
		if err != nil {
			return nil, fmt.Errorf("signal-cli does not answer (%w): install it from https://github.com/AsamK/signal-cli, link it with `signal-cli link`, and run %s",
				channel.WithoutURL(err), a.command())
		}
		if resp.StatusCode == http.StatusOK && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
			return resp.Body, nil
		}
		_ = resp.Body.Close()
		if resp.StatusCode != http.StatusBadRequest {
			return nil, fmt.Errorf("what answers at %s is not signal-cli's daemon (HTTP %d): run %s, and set channels.signal.api_url to its address",
				req.URL.Host, resp.StatusCode, a.command())
		}
	}
	return nil, errors.New("signal-cli has no account " + a.account + ": link it with `signal-cli link`, or correct channels.signal.account")
}

// command is how the daemon is to be started.
func (a *adapter) command() string {
	address := "127.0.0.1:8080"
	if u, err := url.Parse(a.base); err == nil && u.Port() != "" {
		address = u.Host
	}
	return fmt.Sprintf("`signal-cli -a %s daemon --http %s --receive-mode manual`", a.account, address)
}

// watched is a stream whose watchdog runs only while it is waited for.
type watched struct {
	io.Reader
	watchdog *time.Timer
	silence  time.Duration
}

func (w watched) Read(p []byte) (int, error) {
	w.watchdog.Reset(w.silence)
	defer w.watchdog.Stop()
	return w.Reader.Read(p)
}
