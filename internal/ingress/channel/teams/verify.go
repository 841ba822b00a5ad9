package teams

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
)

const (
	issuer = "https://api.botframework.com"
	// channelID is the Bot Framework's name for Teams.
	channelID = "msteams"
	clockSkew = 5 * time.Minute
)

// verify checks a request's Authorization, and returns the connector that it
// vouches for.
func (a *adapter) verify(ctx context.Context, authorization string) (serviceURL string, err error) {
	scheme, text, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return "", errors.New("it has no bearer token")
	}
	// The times are checked below: the library can allow for skew at only one end.
	config := &oidc.Config{ClientID: a.settings.AppID, SupportedSigningAlgs: []string{oidc.RS256}, SkipExpiryCheck: true}
	token, err := oidc.NewVerifier(issuer, a.keys, config).Verify(ctx, text)
	if err != nil {
		return "", err
	}
	var claims struct {
		ServiceURL string  `json:"serviceurl"`
		NotBefore  float64 `json:"nbf"`
	}
	switch err := token.Claims(&claims); {
	case err != nil:
		return "", err
	case time.Since(token.Expiry) > clockSkew, float64(time.Now().Add(clockSkew).Unix()) < claims.NotBefore:
		return "", errors.New("its token has expired or is not valid yet: check this machine's clock")
	case claims.ServiceURL == "":
		return "", errors.New("its token names no serviceurl")
	}
	return claims.ServiceURL, nil
}
