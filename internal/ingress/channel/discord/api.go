package discord

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/bwmarrin/discordgo"

	"reins/internal/base/retry"
	"reins/internal/ingress/channel"
)

const (
	// userAgent is in the form that Discord demands.
	userAgent = "DiscordBot (https://github.com/bwmarrin/discordgo, " + discordgo.VERSION + ") Reins"
	// callTimeout is for any request but a send, which may be a long upload.
	callTimeout = 20 * time.Second
)

// api makes requests to Discord. It is also the transport of the library's client.
type api struct {
	base, token string
	// client follows no redirect, which would lead past the checks of hosts.
	client  *http.Client
	session *discordgo.Session
	limits  limits
}

func newAPI(base, token string, lent *http.Client) *api {
	a := &api{base: base, token: token, client: channel.WithoutRedirects(lent)}
	a.session = &discordgo.Session{Token: "Bot " + token, UserAgent: userAgent, Client: &http.Client{Transport: a}}
	return a
}

// call sends body, unless it is nil, and reads the answer into result, unless that is.
func (a *api) call(ctx context.Context, method, endpoint string, body, result any) (err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var data []byte
	if body != nil {
		data, err = json.Marshal(body)
		if err != nil {
			return err
		}
	}
	return a.request(ctx, method, endpoint, "application/json", data, result)
}

func (a *api) request(ctx context.Context, method, endpoint, contentType string, body []byte, result any) error {
	// The library sleeps on a spent bucket, deaf to ctx, so each request gets a new one.
	bucket := discordgo.NewRatelimiter().LockBucket("")
	answer, err := a.session.RequestWithLockedBucket(method, endpoint, contentType, body, bucket, 0, discordgo.WithContext(ctx))
	if err != nil || result == nil {
		return channel.WithoutURL(err)
	}
	if err := json.Unmarshal(answer, result); err != nil {
		return fmt.Errorf("the answer is not one of Discord's: %w", err)
	}
	return nil
}

// RoundTrip leads a request to the configured address. It makes an error of any
// answer but a success, so that the library has nothing to retry.
func (a *api) RoundTrip(req *http.Request) (*http.Response, error) {
	route := req.Method + " " + req.URL.Path
	// The answer to a press has its own credential, and is outside the bot's limits.
	limited := !strings.Contains(route, "/interactions/")
	if wait := a.limits.wait(route); limited && wait > 0 {
		return nil, channel.Retryable(wait, "waiting for Discord's rate limit")
	}
	address, err := url.Parse(a.base + strings.TrimPrefix(req.URL.RequestURI(), "/api"))
	if err != nil {
		return nil, channel.Harmless(channel.WithoutURL(err))
	}
	req = req.Clone(req.Context())
	req.URL, req.Host = address, ""
	resp, err := a.client.Do(req)
	if err != nil {
		return nil, channel.WithoutURL(err)
	}
	if limited && resp.Header.Get("X-RateLimit-Remaining") == "0" {
		a.limits.hold(route, retry.Seconds(resp.Header.Get("X-RateLimit-Reset-After")))
	}
	if resp.StatusCode/100 == 2 {
		resp.Header = http.Header{} // the library fails a success whose limits it cannot read
		return resp, nil
	}

	defer func() { _ = resp.Body.Close() }()
	var p problem
	_ = json.NewDecoder(io.LimitReader(resp.Body, 64<<10)).Decode(&p) // a proxy's page leaves it empty
	if resp.StatusCode != http.StatusTooManyRequests {
		return nil, p.fault(resp)
	}
	wait := max(retry.Seconds(p.RetryAfter.String()), retry.After(resp.Header), time.Second)
	// One that Discord did not word is a ban of this address, by the network in front of it.
	if p.Global || p.Message == "" || resp.Header.Get("X-RateLimit-Global") != "" {
		route = everyRoute
	}
	if limited {
		a.limits.hold(route, wait)
	}
	return nil, channel.Retryable(wait, "HTTP 429: Discord asks for a wait of %s", wait.Round(time.Second))
}

// problem is Discord's account of a failure.
type problem struct {
	Code       int         `json:"code"`
	Message    string      `json:"message"`
	RetryAfter json.Number `json:"retry_after"`
	Global     bool        `json:"global"`
}

// blocked is the code of a request that the network in front of Discord has stopped.
const blocked = 40333

var advice = map[int]string{
	discordgo.ErrCodeUnknownChannel:                   "check the id, and write user:ID for a person",
	discordgo.ErrCodeMissingAccess:                    "invite the bot to the server, and let it view the channel",
	discordgo.ErrCodeMissingPermissions:               "give the bot Send Messages, Send Messages in Threads and Attach Files there",
	discordgo.ErrCodeCannotSendMessagesToThisUser:     "they must share a server with the bot, and allow direct messages from it",
	discordgo.ErrCodeCannotSendMessagesInVoiceChannel: "name a text channel, or a thread or post",
	discordgo.ErrCodeRequestEntityTooLarge:            "the file is over Discord's limit",
}

var errToken = errors.New("the token is not valid: " + newToken)

func (p problem) fault(resp *http.Response) error {
	said := p.Message
	if p.Code != 0 {
		said += fmt.Sprintf(" (%d)", p.Code)
	}
	if next := advice[p.Code]; next != "" {
		said += ": " + next
	}
	err := channel.StatusError(resp.StatusCode, resp.Header, said)
	switch {
	case resp.StatusCode == http.StatusUnauthorized:
		return channel.Retryable(time.Minute, "HTTP 401: %w", errToken)
	case p.Code == discordgo.ErrCodeOpeningDirectMessagesTooFast, p.Code == discordgo.ErrCodeSendMessagesHasBeenTemporarilyDisabled,
		p.Code == blocked, p.Message == "" && resp.StatusCode == http.StatusForbidden:
		return channel.Retryable(time.Minute, "%v", err)
	}
	return err
}

// isConfigured reports whether an address has the host of api_url, and is as well guarded.
func (a *api) isConfigured(u *url.URL) bool {
	base, err := url.Parse(a.base)
	return err == nil && a.base != usualAPI && u.Host == base.Host && strings.Replace(u.Scheme, "ws", "http", 1) == base.Scheme
}

// download fetches an attachment. Its address is signed, and needs no token.
func (a *api) download(ctx context.Context, address string) (io.ReadCloser, error) {
	u, err := url.Parse(address)
	if err != nil || !isCDN(u) && !a.isConfigured(u) {
		return nil, errors.New("it is not on one of Discord's hosts")
	}
	return channel.Download(ctx, a.client, address, http.Header{"User-Agent": {userAgent}})
}

func isCDN(u *url.URL) bool {
	return u.Scheme == "https" && (u.Host == "cdn.discordapp.com" || u.Host == "media.discordapp.net")
}
