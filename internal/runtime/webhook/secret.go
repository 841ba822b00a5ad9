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

// secret is an agent's decrypted secret. Its text is empty if the agent has none, or if it cannot
// be decrypted.
type secret struct {
	agent, text, digest string
	disabled            bool
	polledAt            time.Time
}

// check returns an error if the agent cannot be given tasks with this secret.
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

// CheckSecret returns the error that an agent's runs would fail with, given its stored secret, or nil.
func CheckSecret(a run.Agent, stored store.Webhook, secretKey string) error {
	return decrypt(stored, secretKey).check(a)
}

func digestOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func newAEAD(secretKey string) cipher.AEAD {
	return encrypt.NewAEAD(secretKey, "reins webhook secrets")
}

func decrypt(stored store.Webhook, secretKey string) secret {
	text, _ := newAEAD(secretKey).Open(nil, nil, stored.EncryptedSecret, []byte(stored.Agent)) // check reports an empty text
	return secret{agent: stored.Agent, text: string(text), digest: stored.Digest, disabled: stored.Disabled, polledAt: stored.PolledAt}
}

// secretFrom decrypts the result of a store lookup. A missing row gives the zero secret.
func (s *Service) secretFrom(stored store.Webhook, err error) (secret, error) {
	if errors.Is(err, store.ErrNotFound) {
		return secret{}, nil
	}
	return decrypt(stored, s.opts.SecretKey), err
}

func (s *Service) secret(ctx context.Context, agent string) (secret, error) {
	return s.secretFrom(s.Store.Webhook(ctx, agent))
}

// identify returns the id of the agent whose secret was presented, or "".
func (s *Service) identify(ctx context.Context, presented string) (string, error) {
	digest := digestOf(strings.TrimSpace(presented))
	stored, err := s.secretFrom(s.Store.WebhookByDigest(ctx, digest))
	if stored.text == "" || subtle.ConstantTimeCompare([]byte(digestOf(stored.text)), []byte(digest)) != 1 {
		return "", err
	}
	return stored.agent, err
}

// connectInfo is the content of a connect token: all that a pull worker needs in order to poll.
type connectInfo struct {
	Agent  string `json:"a"`
	Secret string `json:"s"`
	URL    string `json:"u"`
}

// Rotate gives an agent a new secret and a connect token, and revokes the old secret at once.
func (s *Service) Rotate(ctx context.Context, agent string) (text, connectToken string, err error) {
	text = secretPrefix + randomAlphanumerics(48)
	encrypted := newAEAD(s.opts.SecretKey).Seal(nil, nil, []byte(text), []byte(agent))
	if err := s.Store.PutSecret(ctx, store.Webhook{Agent: agent, Digest: digestOf(text), EncryptedSecret: encrypted}); err != nil {
		return "", "", err
	}
	s.update(func() { s.rotations++ })
	return text, base64.RawURLEncoding.EncodeToString(run.JSON(connectInfo{agent, text, s.BaseURL})), nil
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
