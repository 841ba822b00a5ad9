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

// cursorKey stores the id of the last event that was stored, if the daemon gives events ids. Such a
// daemon replays the events after that id.
const cursorKey = "event"

// Listen implements channel.Adapter.
func (a *adapter) Listen(ctx context.Context, in channel.Inbox) error {
	l := listener{adapter: a, in: in}
	cursor, err := a.state.Get(ctx, cursorKey)
	if err == nil {
		l.people, err = loadPersonIDs(ctx, a.state)
	}
	if err != nil {
		return err
	}

	connCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(a.idleTimeout, func() { cancel(fmt.Errorf("it has said nothing for %s", a.idleTimeout)) })
	defer watchdog.Stop()
	stream, err := a.subscribe(connCtx, cursor)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	in.Connected(channel.Account{ID: a.account})

	events := sse.NewReader(idleReader{stream, watchdog, a.idleTimeout})
	for {
		e, err := events.Next()
		if err != nil {
			return fmt.Errorf("the connection to signal-cli ended (%w): check that its daemon still runs", err)
		}
		if e.Name != "receive" && e.Name != "" {
			continue
		}
		isMessage, err := l.handleEvent(ctx, e.Data)
		if err == nil && isMessage && e.ID != "" && run.CheckName("", e.ID, 256) == nil {
			err = a.state.Set(ctx, cursorKey, e.ID)
		}
		if err != nil {
			return err
		}
	}
}

// subscribe opens the account's event stream.
func (a *adapter) subscribe(ctx context.Context, cursor string) (io.ReadCloser, error) {
	// Some versions decode the query twice, which turns the number's plus sign into a space, so the
	// second attempt escapes it twice.
	escaped := url.QueryEscape(a.account)
	for _, account := range []string{escaped, url.QueryEscape(escaped)} {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.baseURL+"/api/v1/events?account="+account, nil)
		if err != nil {
			return nil, channel.WithoutURL(err)
		}
		req.Header.Set("Accept", "text/event-stream")
		if cursor != "" {
			req.Header.Set("Last-Event-ID", cursor)
		}
		resp, err := a.client.Do(req)
		if err != nil {
			return nil, fmt.Errorf("signal-cli does not answer (%w): install it from https://github.com/AsamK/signal-cli, "+
				"link it with `signal-cli link`, and run %s", channel.WithoutURL(err), a.daemonCommand())
		}
		if resp.StatusCode == http.StatusOK && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
			return resp.Body, nil
		}
		_ = resp.Body.Close()
		if resp.StatusCode != http.StatusBadRequest {
			return nil, fmt.Errorf("what answers at %s is not signal-cli's daemon (HTTP %d): run %s, and set channels.signal.api_url to its address",
				req.URL.Host, resp.StatusCode, a.daemonCommand())
		}
	}
	return nil, errors.New("signal-cli has no account " + a.account + ": link it with `signal-cli link`, or correct channels.signal.account")
}

// daemonCommand returns the command that starts the daemon, for error messages.
func (a *adapter) daemonCommand() string {
	address := "127.0.0.1:8080"
	if u, err := url.Parse(a.baseURL); err == nil && u.Port() != "" {
		address = u.Host
	}
	return fmt.Sprintf("`signal-cli -a %s daemon --http %s --receive-mode manual`", a.account, address)
}

// idleReader runs a watchdog timer only while Read blocks, so that time spent handling an event
// does not count as silence.
type idleReader struct {
	io.Reader
	watchdog *time.Timer
	timeout  time.Duration
}

func (r idleReader) Read(p []byte) (int, error) {
	r.watchdog.Reset(r.timeout)
	defer r.watchdog.Stop()
	return r.Reader.Read(p)
}
