package teamstest

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"

	"reins/internal/ingress/channel/channeltest"
	"reins/internal/testkit/expect"
)

// The ids of the keys that are published from the start.
const (
	TeamsKey   = "teams-key"
	WebChatKey = "webchat-key" // not endorsed for Teams
)

// signingKey is the one key behind every key id, because generating a key is slow.
var signingKey = sync.OnceValue(func() *rsa.PrivateKey { return expect.Must(rsa.GenerateKey(rand.Reader, 2048)) })

const issuer = "https://api.botframework.com"

var encode = base64.RawURLEncoding.EncodeToString

// Claims returns the claims of a valid token for an activity from the given connector.
func Claims(serviceURL string) Object {
	now := time.Now().Unix()
	return Object{"iss": issuer, "aud": AppID, "nbf": now, "exp": now + 3600, "serviceurl": serviceURL}
}

// Sign returns an Authorization header with a signed token.
func Sign(keyID string, claims Object) string {
	text := encode(marshal(Object{"alg": "RS256", "typ": "JWT", "kid": keyID})) + "." + encode(marshal(claims))
	sum := sha256.Sum256([]byte(text))
	signature := expect.Must(rsa.SignPKCS1v15(nil, signingKey(), crypto.SHA256, sum[:]))
	return "Bearer " + text + "." + encode(signature)
}

// Publish adds a key that is endorsed for Teams.
func (f *Fake) Publish(keyID string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.endorsements[keyID] = []string{"skype", "msteams"}
}

// ExpireTokens makes the connector refuse every token issued so far.
func (f *Fake) ExpireTokens() {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.tokens)
}

func (f *Fake) serveMetadata(w http.ResponseWriter, _ *http.Request) {
	metadata := Object{"issuer": issuer, "jwks_uri": f.URL + "/keys", "id_token_signing_alg_values_supported": []string{"RS256"}}
	channeltest.WriteJSON(w, http.StatusOK, metadata)
}

func (f *Fake) serveKeys(w http.ResponseWriter, _ *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var keys []Object
	for id, endorsements := range f.endorsements {
		keys = append(keys, Object{"kty": "RSA", "use": "sig", "kid": id, "n": encode(signingKey().N.Bytes()), "e": "AQAB", "endorsements": endorsements})
	}
	channeltest.WriteJSON(w, http.StatusOK, Object{"keys": keys})
}

func (f *Fake) serveToken(w http.ResponseWriter, r *http.Request) {
	refuse := func(status int, code, description string) {
		channeltest.WriteJSON(w, status, Object{"error": code, "error_description": description + " Trace ID: 0 Correlation ID: 0"})
	}
	switch {
	case r.PostFormValue("grant_type") != "client_credentials":
		refuse(http.StatusBadRequest, "unsupported_grant_type", "AADSTS70003: The grant type is not supported.")
	case r.PostFormValue("scope") != "https://api.botframework.com/.default":
		refuse(http.StatusBadRequest, "invalid_scope", "AADSTS70011: The scope is not valid.")
	case r.PostFormValue("client_id") != AppID:
		refuse(http.StatusBadRequest, "unauthorized_client", "AADSTS700016: The application was not found in the directory.")
	case r.PostFormValue("client_secret") != Password || f.Revoked():
		refuse(http.StatusUnauthorized, "invalid_client", "AADSTS7000215: Invalid client secret provided.")
	default:
		token := rand.Text()
		f.mu.Lock()
		f.tokens[token] = true
		f.mu.Unlock()
		channeltest.WriteJSON(w, http.StatusOK, Object{"token_type": "Bearer", "expires_in": 3599, "access_token": token})
	}
}

// requireToken refuses requests that lack a valid bot token.
func (f *Fake) requireToken(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		f.mu.Lock()
		valid := isBearer && f.tokens[token]
		f.mu.Unlock()
		if !valid || f.Revoked() {
			channeltest.WriteJSON(w, http.StatusUnauthorized, Object{"message": "Authorization has been denied for this request."})
			return
		}
		next(w, r)
	}
}

func marshal(v any) []byte { return expect.Must(json.Marshal(v)) }
