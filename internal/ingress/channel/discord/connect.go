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
	// loginGap is the least that Discord allows between two new sessions.
	loginGap = 5 * time.Second
	// spareLogins are never used, since Discord resets the token of a bot that
	// uses all of a day's.
	spareLogins = 10
)

type identify struct {
	Token      string           `json:"token"`
	Intents    discordgo.Intent `json:"intents"`
	Properties properties       `json:"properties"`
}

type properties struct {
	OS      string `json:"os"`
	Browser string `json:"browser"`
	Device  string `json:"device"`
}

type resume struct {
	Token   string `json:"token"`
	Session string `json:"session_id"`
	Seq     int64  `json:"seq"`
}

// connect opens a socket, and asks on it for the saved session or else a new one.
func (a *adapter) connect(ctx context.Context) (*socket, error) {
	s, err := a.reach(ctx)
	if err != nil {
		return nil, err
	}
	if c := a.cursor; c.Session != "" {
		err = s.write(ctx, opResume, resume{a.api.token, c.Session, c.Seq})
	} else {
		c.Seq, a.identified = 0, time.Now()
		c.kept.Store(0)
		err = s.write(ctx, opIdentify, identify{a.api.token, intents, properties{runtime.GOOS, "Reins", "Reins"}})
	}
	if err != nil {
		s.close()
		return nil, a.explain(err)
	}
	return s, nil
}

// reach tries the session's own host first. If that is gone, the common one can resume too.
func (a *adapter) reach(ctx context.Context) (*socket, error) {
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
		if err := mayLogIn(gateway.SessionStartLimit, time.Since(a.identified)); err != nil {
			return nil, err
		}
	}
	return a.dial(ctx, gateway.URL)
}

// mayLogIn rations new sessions. Once half of a day's are gone, the rest are
// spread over what is left of it.
func mayLogIn(limit discordgo.SessionInformation, sinceLast time.Duration) error {
	reset := time.Duration(min(max(limit.ResetAfter, 0), 24*60*60*1000)) * time.Millisecond
	gap := loginGap
	if limit.Total > 0 && limit.Remaining <= spareLogins {
		return channel.Retryable(reset, "the bot has used nearly all of today's logins, and waits %s for more: stop any other program that uses its token", reset.Round(time.Minute))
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
	if err != nil || !isGateway(u) && !a.api.isConfigured(u) {
		return nil, channel.Refused("the gateway %.100q is neither Discord's nor at api_url, and is not given the token: check channels.discord.api_url", address)
	}
	u.RawQuery = "encoding=json&v=" + discordgo.APIVersion
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, u.String(), &websocket.DialOptions{HTTPClient: a.api.client, HTTPHeader: http.Header{"User-Agent": {userAgent}}})
	if err != nil {
		return nil, fmt.Errorf("could not reach Discord's gateway (check that the network lets WebSockets through): %w", err)
	}
	s := newSocket(conn, &a.cursor.kept)
	if err := s.awaitHello(ctx); err != nil {
		s.close()
		return nil, fmt.Errorf("no hello came from Discord's gateway: %w", err)
	}
	return s, nil
}

func isGateway(u *url.URL) bool { return u.Scheme == "wss" && strings.HasSuffix(u.Host, ".discord.gg") }
