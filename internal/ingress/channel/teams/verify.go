package teams

import (
	"context"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"reins/internal/ingress/channel"
)

const (
	issuer = "https://api.botframework.com"
	// channelID is the Bot Framework's name for Teams.
	channelID = "msteams"
	clockSkew = 5 * time.Minute
)

// verify checks a request's Authorization header, and returns the connector that its token was
// issued for.
func (a *adapter) verify(ctx context.Context, authorization string) (serviceURL string, err error) {
	scheme, text, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return "", errors.New("it has no bearer token")
	}
	// The token's times are checked below, because the library can allow for clock skew at only one
	// end.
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

const (
	// keysMaxAge is how long the keys are used before they are fetched again.
	keysMaxAge = 12 * time.Hour
	// minRefetchInterval is the shortest time between fetches caused by unknown key ids, which
	// anybody can send.
	minRefetchInterval = 5 * time.Minute
)

// keyring is an oidc.KeySet of the keys that are endorsed for Teams. The library's own key set
// discards endorsements, and fetches again for every unknown key.
type keyring struct {
	http        *http.Client
	metadataURL string
	known       atomic.Pointer[map[string]*rsa.PublicKey] // by id

	mu          sync.Mutex // held during a fetch
	fetchedAt   time.Time  // the last successful fetch
	lastRefetch time.Time  // the last attempt to find an unknown key
}

// VerifySignature implements oidc.KeySet.
func (k *keyring) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	signed, err := jose.ParseSignedCompact(token, []jose.SignatureAlgorithm{jose.RS256})
	if err != nil {
		return nil, err
	}
	id := signed.Signatures[0].Header.KeyID
	if k.key(id) == nil {
		if err := k.fetchForUnknownKey(ctx); err != nil {
			return nil, err
		}
	}
	if key := k.key(id); key != nil {
		return signed.Verify(key)
	}
	return nil, errors.New("its key is not one that Microsoft endorses for Teams")
}

func (k *keyring) key(id string) *rsa.PublicKey {
	if known := k.known.Load(); known != nil {
		return (*known)[id]
	}
	return nil
}

// fetchForUnknownKey fetches the keys, unless an unknown key has recently caused a fetch.
func (k *keyring) fetchForUnknownKey(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.lastRefetch) < minRefetchInterval {
		return nil
	}
	k.lastRefetch = time.Now()
	return k.fetch(ctx)
}

// refresh fetches the keys if they are old.
func (k *keyring) refresh(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.fetchedAt) < keysMaxAge {
		return nil
	}
	return k.fetch(ctx)
}

func (k *keyring) fetch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	var metadata struct {
		Keys string `json:"jwks_uri"`
	}
	if err := k.get(ctx, k.metadataURL, &metadata); err != nil {
		return err
	}
	if !isSecureURL(metadata.Keys) {
		return errors.New("the OpenID metadata has no https:// jwks_uri")
	}
	var set struct {
		Keys []struct {
			Kid, Kty, N, E string
			Endorsements   []string
		}
	}
	if err := k.get(ctx, metadata.Keys, &set); err != nil {
		return err
	}
	known := map[string]*rsa.PublicKey{}
	for _, key := range set.Keys {
		n := parseJWKInt(key.N)
		e := parseJWKInt(key.E)
		if key.Kty == "RSA" && n.BitLen() >= 2048 && e.BitLen() < 32 && slices.Contains(key.Endorsements, channelID) {
			known[key.Kid] = &rsa.PublicKey{N: n, E: int(e.Int64())}
		}
	}
	if len(known) == 0 {
		return errors.New("no key is endorsed for Teams")
	}
	k.known.Store(&known)
	k.fetchedAt = time.Now()
	return nil
}

func (k *keyring) get(ctx context.Context, address string, into any) error {
	body, err := channel.Download(ctx, k.http, address, nil)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	if err := json.NewDecoder(body).Decode(into); err != nil {
		return fmt.Errorf("read the answer: %w", err)
	}
	return nil
}

// parseJWKInt decodes an integer of a JWK. It returns zero if the text is malformed.
func parseJWKInt(text string) *big.Int {
	data, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		data = nil
	}
	return new(big.Int).SetBytes(data)
}
