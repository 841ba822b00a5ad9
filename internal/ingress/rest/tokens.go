package rest

import (
	"net/http"

	"reins/client"
	"reins/internal/core/store"
)

func (a *API) listTokens(r *http.Request) (out client.TokenList, err error) {
	out.Tokens, out.NextCursor, err = listPage(r, tokenView, a.Auth.List)
	return out, err
}

func (a *API) createToken(r *http.Request, in client.TokenRequest) (client.Token, error) {
	t, secret, err := a.Auth.Issue(r.Context(), in.Name, in.Scopes)
	view := tokenView(t)
	view.Secret = secret
	return view, a.auditChange(r, "token_created", t.Name, err)
}

func (a *API) revokeToken(r *http.Request) error {
	return a.auditChange(r, "token_revoked", r.PathValue("name"), a.Auth.Revoke(r.Context(), r.PathValue("name")))
}

func tokenView(t store.Token) client.Token {
	return client.Token{Name: t.Name, Scopes: t.Scopes, CreatedAt: t.CreatedAt.UTC()}
}
