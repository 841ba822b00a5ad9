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

	"github.com/go-jose/go-jose/v4"

	"reins/internal/ingress/channel"
)

const (
	// keysLast is how long the keys are trusted before they are fetched again.
	keysLast = 12 * time.Hour
	// keysRest is the least time between fetches for keys that are not known,
	// which anybody can name.
	keysRest = 5 * time.Minute
)

// keyring is an oidc.KeySet of the keys that are endorsed for Teams. The
// library's own drops endorsements, and fetches again for every unknown key.
type keyring struct {
	http     *http.Client
	metadata string
	known    atomic.Pointer[map[string]*rsa.PublicKey] // by id

	mu              sync.Mutex // held during a fetch
	fetched, sought time.Time
}

// VerifySignature implements oidc.KeySet.
func (k *keyring) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	signed, err := jose.ParseSignedCompact(token, []jose.SignatureAlgorithm{jose.RS256})
	if err != nil {
		return nil, err
	}
	id := signed.Signatures[0].Header.KeyID
	if k.key(id) == nil {
		if err := k.seek(ctx); err != nil {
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

// seek looks for new keys, unless that has been tried lately.
func (k *keyring) seek(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.sought) < keysRest {
		return nil
	}
	k.sought = time.Now()
	return k.fetch(ctx)
}

// refresh fetches the keys if they are old.
func (k *keyring) refresh(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.fetched) < keysLast {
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
	if err := k.get(ctx, k.metadata, &metadata); err != nil {
		return err
	}
	if !tamperproof(metadata.Keys) {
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
		n, e := number(key.N), number(key.E)
		if key.Kty == "RSA" && n.BitLen() >= 2048 && e.BitLen() < 32 && slices.Contains(key.Endorsements, channelID) {
			known[key.Kid] = &rsa.PublicKey{N: n, E: int(e.Int64())}
		}
	}
	if len(known) == 0 {
		return errors.New("no key is endorsed for Teams")
	}
	k.known.Store(&known)
	k.fetched = time.Now()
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

// number reads a JWK's integer. One that is malformed is zero.
func number(text string) *big.Int {
	data, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		data = nil
	}
	return new(big.Int).SetBytes(data)
}
