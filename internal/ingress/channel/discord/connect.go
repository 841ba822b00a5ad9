package discord

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"time"

	"github.com/bwmarrin/discordgo"
	"github.com/coder/websocket"

	"reins/internal/ingress/channel"
)

const (
	intents = discordgo.IntentGuilds | discordgo.IntentGuildMessages | discordgo.IntentDirectMessages | discordgo.IntentMessageContent
	// minLoginInterval is the shortest time that Discord allows between two new sessions.
	minLoginInterval = 5 * time.Second
	// spareLogins of the daily allowance are never used, because Discord resets the token of a bot
	// that exhausts it.
	spareLogins = 10
)

// connect opens a socket, and resumes the saved session or else starts a new one.
func (a *adapter) connect(ctx context.Context) (*socket, error) {
	s, err := a.openSocket(ctx)
	if err != nil {
		return nil, err
	}
	if c := a.cursor; c.Session != "" {
		err = s.write(ctx, opResume, map[string]any{"token": a.api.token, "session_id": c.Session, "seq": c.Seq})
	} else {
		a.lastLogin = time.Now()
		c.Seq = 0
		c.savedSeq.Store(0)
		properties := map[string]string{"os": runtime.GOOS, "browser": "Reins", "device": "Reins"}
		err = s.write(ctx, opIdentify, map[string]any{"token": a.api.token, "intents": intents, "properties": properties})
	}
	if err != nil {
		s.close()
		return nil, a.handleDisconnect(err)
	}
	return s, nil
}

// openSocket tries the session's resume URL first, and then the general gateway URL, which can also
// resume sessions.
func (a *adapter) openSocket(ctx context.Context) (*socket, error) {
	resuming := a.cursor.Session != ""
	if resuming {
		if s, err := a.dial(ctx, a.cursor.URL); err == nil {
			return s, nil
		}
	}
	gateway, err := a.findGateway(ctx)
	if err != nil {
		return nil, err
	}
	if !resuming {
		if err := checkLoginLimit(gateway.SessionStartLimit, time.Since(a.lastLogin)); err != nil {
			return nil, err
		}
	}
	return a.dial(ctx, gateway.URL)
}

// checkLoginLimit returns a retryable error if it is too soon to start a new session. Once half of
// the daily logins are used, it spreads the rest over the remainder of the day.
func checkLoginLimit(limit discordgo.SessionInformation, sinceLast time.Duration) error {
	reset := time.Duration(min(max(limit.ResetAfter, 0), 24*60*60*1000)) * time.Millisecond
	gap := minLoginInterval
	if limit.Total > 0 && limit.Remaining <= spareLogins {
		return channel.Retryable(reset, "the bot has used nearly all of today's logins, and waits %s for more: "+
			"stop any other program that uses its token", reset.Round(time.Minute))
	} else if limit.Total > 0 && limit.Remaining < limit.Total/2 {
		gap = max(gap, reset/time.Duration(limit.Remaining))
	}
	if sinceLast < gap {
		return channel.Retryable(gap-sinceLast, "waiting to log in again, as Discord limits how often a bot may")
	}
	return nil
}

// dial connects to a gateway, and waits for its hello.
func (a *adapter) dial(ctx context.Context, address string) (*socket, error) {
	u, err := url.Parse(address)
	if err != nil || !isGateway(u) && !a.api.isConfiguredHost(u) {
		return nil, channel.Refused("the gateway %.100q is neither Discord's nor at api_url, and is not given the token: "+
			"check channels.discord.api_url", address)
	}
	u.RawQuery = "encoding=json&v=" + discordgo.APIVersion
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	options := &websocket.DialOptions{HTTPClient: a.api.client, HTTPHeader: http.Header{"User-Agent": {userAgent}}}
	conn, _, err := websocket.Dial(ctx, u.String(), options)
	if err != nil {
		return nil, fmt.Errorf("could not reach Discord's gateway (check that the network lets WebSockets through): %w", err)
	}
	s := newSocket(conn, &a.cursor.savedSeq)
	if err := s.awaitHello(ctx); err != nil {
		s.close()
		return nil, fmt.Errorf("no hello came from Discord's gateway: %w", err)
	}
	return s, nil
}

func isGateway(u *url.URL) bool { return u.Scheme == "wss" && strings.HasSuffix(u.Host, ".discord.gg") }
