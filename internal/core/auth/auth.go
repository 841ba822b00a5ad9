// Package auth decides who is asking and what they may do. A token is the only
// credential: where a request comes from never counts.
package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"sync"

	"reins/internal/base/pattern"
	"reins/internal/core/run"
	"reins/internal/core/store"
)

// Scope is a kind of access.
type Scope string

// The scopes. Run includes Read, and Admin includes all.
const (
	Read    Scope = "read"
	Run     Scope = "run"
	Approve Scope = "approve"
	Admin   Scope = "admin"
)

// Scopes lists every scope.
var Scopes = []Scope{Read, Run, Approve, Admin}

// rootName is the name of the gateway's own token, which has every scope.
const rootName = "root"

// Grant is what a token may do.
type Grant struct {
	Name   string
	Scopes []Scope

	tokenHash string
}

// Allows reports whether the grant includes a scope.
func (g Grant) Allows(s Scope) bool {
	return slices.ContainsFunc(g.Scopes, func(have Scope) bool { return have == s || have == Admin || have == Run && s == Read })
}

// ErrUnauthorized refuses a token that is missing, wrong or revoked.
var ErrUnauthorized error = &run.Error{
	Code:    run.CodeUnauthorized,
	Message: "the token is missing, wrong or revoked: use auth.token, the file `token` in the data folder, or one from `reins tokens create`",
}

// Service checks, issues and revokes tokens.
type Service struct {
	store    *store.Store
	rootHash string

	// revoking keeps a revocation from missing a request that is being authenticated.
	revoking sync.RWMutex
	uses     sync.Map // a set of *use
}

// activeUse is a request or connection that must end if its token is revoked.
type activeUse struct {
	name       string
	credential string // its hash
	isSession  bool
	end        context.CancelCauseFunc
}

// New makes a Service. root is the gateway's own token.
func New(s *store.Store, root string) *Service {
	a := &Service{store: s, rootHash: hash(root)}
	s.Watch(store.ChangedTokens, a.endRevoked)
	return a
}

// endRevoked ends the requests and connections whose token another node has revoked.
func (s *Service) endRevoked(ctx context.Context, _ string) (failure error) {
	s.end(func(u *activeUse) bool {
		_, err := s.grantOf(ctx, u)
		if !errors.Is(err, ErrUnauthorized) {
			failure = cmp.Or(failure, err)
		}
		return errors.Is(err, ErrUnauthorized)
	})
	return failure
}

// Tokens are random, so a plain hash protects them as well as a slow one.
func hash(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// Random returns 256 random bits in hex.
func Random() string {
	var b [32]byte
	_, _ = rand.Read(b[:]) // never fails
	return hex.EncodeToString(b[:])
}

// NewToken returns a token.
func NewToken() string { return "reins_" + Random() }

// Authenticate checks a token or a console session's credential. If that is revoked later, the
// returned context ends with ErrUnauthorized. The caller must end ctx, or the use stays registered.
func (s *Service) Authenticate(ctx context.Context, token string) (context.Context, Grant, error) {
	if token == "" {
		return nil, Grant{}, ErrUnauthorized
	}
	u := &activeUse{credential: hash(token), isSession: strings.HasPrefix(token, SessionPrefix)}
	if s.isRoot(u.credential) {
		return ctx, s.Root(), nil
	}
	s.revoking.RLock()
	defer s.revoking.RUnlock()
	grant, err := s.grantOf(ctx, u)
	if err != nil {
		return nil, Grant{}, err
	}
	u.name = grant.Name
	ctx, u.end = context.WithCancelCause(ctx)
	s.uses.Store(u, nil)
	context.AfterFunc(ctx, func() { s.uses.Delete(u) })
	return ctx, grant, nil
}

func (s *Service) grantOf(ctx context.Context, u *activeUse) (_ Grant, err error) {
	digest := u.credential
	if u.isSession {
		digest, err = s.store.SignIn(ctx, digest)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return Grant{}, err
		}
	}
	return s.grant(ctx, digest)
}

func (s *Service) isRoot(digest string) bool {
	return subtle.ConstantTimeCompare([]byte(digest), []byte(s.rootHash)) == 1
}

// grant returns what the token with a hash may do.
func (s *Service) grant(ctx context.Context, digest string) (Grant, error) {
	if s.isRoot(digest) {
		return s.Root(), nil
	}
	t, err := s.store.TokenByHash(ctx, digest)
	if errors.Is(err, store.ErrNotFound) {
		err = ErrUnauthorized
	}
	grant := Grant{Name: t.Name, tokenHash: digest}
	for _, s := range t.Scopes {
		grant.Scopes = append(grant.Scopes, Scope(s))
	}
	return grant, err
}

var tokenName = pattern.New(`[A-Za-z0-9][A-Za-z0-9_.-]*`, 1, 64)

// Issue makes a token. The secret is not stored, and cannot be shown again.
func (s *Service) Issue(ctx context.Context, name string, scopes []string) (t store.Token, secret string, err error) {
	if !tokenName.Match(name) || name == rootName {
		return t, "", run.Errorf(run.CodeInvalid, "a token's name is up to 64 letters, digits, dots, _ and -, and is not %q", rootName)
	}
	if len(scopes) == 0 || slices.ContainsFunc(scopes, func(s string) bool { return !slices.Contains(Scopes, Scope(s)) }) {
		return t, "", run.Errorf(run.CodeInvalid, "scopes must be one or more of %s", run.Choices(Scopes))
	}
	t = store.Token{Name: name, Scopes: slices.Compact(slices.Sorted(slices.Values(scopes))), CreatedAt: run.Now()}
	secret = NewToken()
	return t, secret, s.store.AddToken(ctx, t, hash(secret))
}

// List lists the issued tokens, newest first.
func (s *Service) List(ctx context.Context, p store.Page) (tokens []store.Token, next string, err error) {
	return s.store.Tokens(ctx, p)
}

// Revoke deletes a token, and ends the streams and connections that use it.
func (s *Service) Revoke(ctx context.Context, name string) error {
	if err := s.store.DeleteToken(ctx, name); errors.Is(err, store.ErrNotFound) {
		return run.Errorf(run.CodeNotFound, "there is no token named %.80q", name)
	} else if err != nil {
		return err
	}
	s.end(func(u *activeUse) bool { return u.name == name })
	return nil
}

// end ends the uses that match.
func (s *Service) end(match func(*activeUse) bool) {
	s.revoking.Lock()
	defer s.revoking.Unlock()
	for key := range s.uses.Range {
		if u := key.(*activeUse); match(u) {
			u.end(ErrUnauthorized)
		}
	}
}
