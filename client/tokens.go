package client

import (
	"context"
	"net/http"
	"time"
)

// TokenRequest asks for a token. Its scopes are read, run, approve or admin.
type TokenRequest struct {
	Name   string   `json:"name"`
	Scopes []string `json:"scopes"`
}

// Token is a named API token.
type Token struct {
	Name   string   `json:"name"`
	Scopes []string `json:"scopes"`
	// Secret is set only in the result of CreateToken.
	Secret    string    `json:"token,omitempty"`
	CreatedAt time.Time `json:"created_at"`
}

// TokenList is a page of tokens, newest first.
type TokenList struct {
	Tokens     []Token `json:"tokens"`
	NextCursor string  `json:"next_cursor,omitempty"`
}

// Tokens lists tokens.
func (c *Client) Tokens(ctx context.Context, p Page) (TokenList, error) {
	return get[TokenList](ctx, c, "/api/tokens"+p.query())
}

// CreateToken makes a token.
func (c *Client) CreateToken(ctx context.Context, r TokenRequest) (Token, error) {
	return send[Token](ctx, c, http.MethodPost, "/api/tokens", r)
}

// RevokeToken deletes a token, and ends the streams and connections that use it.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	return c.remove(ctx, "/api/tokens/"+escape(name))
}

// Info describes the gateway and the caller's token.
type Info struct {
	Version string   `json:"version"`
	Name    string   `json:"token_name"`
	Scopes  []string `json:"scopes"`
	// BaseURL is where webhook agents are told to call back.
	BaseURL              string   `json:"base_url"`
	WebhooksAllowPrivate bool     `json:"webhooks_allow_private"`
	Checks               []string `json:"checks"`
	DefaultBudget        Budget   `json:"default_budget"`
}

// Info returns the gateway's version and settings, and the caller's name and scopes.
func (c *Client) Info(ctx context.Context) (Info, error) { return get[Info](ctx, c, "/api/info") }

// SignInLink is a link that signs a browser in to the console, with the scopes of the token that
// requested it. The link works once, and expires after 15 minutes.
type SignInLink struct {
	URL string `json:"url"`
}

// SignInLink creates a sign-in link for the console.
func (c *Client) SignInLink(ctx context.Context) (SignInLink, error) {
	return send[SignInLink](ctx, c, http.MethodPost, "/api/signin-links", nil)
}
