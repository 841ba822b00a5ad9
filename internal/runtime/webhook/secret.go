package webhook

import (
	"context"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"

	"reins/internal/base/encrypt"
	"reins/internal/core/run"
	"reins/internal/core/store"
)

const secretPrefix = "whsec_"

// secret is an agent's secret. Its text is empty if there is none that can be read.
type secret struct {
	agent, text, digest string
	disabled            bool
	polledAt            time.Time
}

func (s secret) check(a run.Agent) error {
	switch {
	case s.text == "" && s.digest != "":
		return run.Errorf(run.CodeConflict, "agent %s's secret cannot be read, as after a change of secret_key: generate a new one", a.ID)
	case s.text == "":
		return run.Errorf(run.CodeConflict, "agent %s has no secret yet: generate one in the console, or with `reins agents secret %s`", a.ID, a.ID)
	case s.disabled && !a.Capabilities.Polls:
		return run.Errorf(run.CodeConflict, "agent %s's webhook answered 410 Gone, so it is disabled: save its URL again", a.ID)
	}
	return nil
}

func digestOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func (s *Service) aead() cipher.AEAD {
	return encrypt.With(s.opts.SecretKey, "reins webhook secrets")
}

func (s *Service) decrypt(stored store.Webhook, err error) (secret, error) {
	if errors.Is(err, store.ErrNotFound) {
		return secret{}, nil
	}
	text, _ := s.aead().Open(nil, nil, stored.Sealed, []byte(stored.Agent)) // what cannot be read is no secret
	return secret{agent: stored.Agent, text: string(text), digest: stored.Digest, disabled: stored.Disabled, polledAt: stored.PolledAt}, err
}

func (s *Service) secret(ctx context.Context, agent string) (secret, error) {
	return s.decrypt(s.Store.Webhook(ctx, agent))
}

// identify returns the id of the agent whose secret was presented, or "".
func (s *Service) identify(ctx context.Context, presented string) (string, error) {
	digest := digestOf(strings.TrimSpace(presented))
	stored, err := s.decrypt(s.Store.WebhookByDigest(ctx, digest))
	if stored.text == "" || subtle.ConstantTimeCompare([]byte(digestOf(stored.text)), []byte(digest)) != 1 {
		return "", err
	}
	return stored.agent, err
}

// Rotate gives an agent a new secret, and ends the old one at once. It also
// returns a token that holds all that a pull worker needs.
func (s *Service) Rotate(ctx context.Context, agent string) (text, connectToken string, err error) {
	text = secretPrefix + randomAlphanumerics(48)
	connect := struct {
		Agent  string `json:"a"`
		Secret string `json:"s"`
		URL    string `json:"u"`
	}{agent, text, s.BaseURL}
	err = s.Store.PutSecret(ctx, store.Webhook{Agent: agent, Digest: digestOf(text), Sealed: s.aead().Seal(nil, nil, []byte(text), []byte(agent))})
	if err != nil {
		return "", "", err
	}
	s.update(func() { s.rotations++ })
	return text, base64.RawURLEncoding.EncodeToString(run.JSON(connect)), nil
}

func randomAlphanumerics(n int) string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	text := make([]byte, n)
	for i := range text {
		pick, _ := rand.Int(rand.Reader, big.NewInt(int64(len(alphabet)))) // never fails
		text[i] = alphabet[pick.Int64()]
	}
	return string(text)
}
