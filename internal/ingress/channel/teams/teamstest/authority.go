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
)

// The ids of the keys that are published from the start.
const (
	TeamsKey   = "teams-key"
	WebChatKey = "webchat-key" // not endorsed for Teams
)

// key stands behind every key id, since making one takes a while.
var key = sync.OnceValue(func() *rsa.PrivateKey {
	k, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return k
})

var encode = base64.RawURLEncoding.EncodeToString

// Claims returns those of a token for an activity from a connector.
func Claims(serviceURL string) Object {
	now := time.Now().Unix()
	return Object{"iss": "https://api.botframework.com", "aud": AppID, "nbf": now, "exp": now + 3600, "serviceurl": serviceURL}
}

// Sign returns an Authorization header.
func Sign(keyID string, claims Object) string {
	text := encode(marshal(Object{"alg": "RS256", "typ": "JWT", "kid": keyID})) + "." + encode(marshal(claims))
	sum := sha256.Sum256([]byte(text))
	signature, err := rsa.SignPKCS1v15(nil, key(), crypto.SHA256, sum[:])
	if err != nil {
		panic(err)
	}
	return "Bearer " + text + "." + encode(signature)
}

// Publish adds a key that is endorsed for Teams.
func (f *Fake) Publish(keyID string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.endorsements[keyID] = []string{"skype", "msteams"}
}

// ExpireTokens has the connector refuse every token that has been given out.
func (f *Fake) ExpireTokens() {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.tokens)
}

func (f *Fake) serveMetadata(w http.ResponseWriter, _ *http.Request) {
	answer(w, http.StatusOK, Object{"issuer": "https://api.botframework.com", "jwks_uri": f.URL + "/keys", "id_token_signing_alg_values_supported": []string{"RS256"}})
}

func (f *Fake) serveKeys(w http.ResponseWriter, _ *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var keys []Object
	for id, endorsements := range f.endorsements {
		keys = append(keys, Object{"kty": "RSA", "use": "sig", "kid": id, "n": encode(key().N.Bytes()), "e": "AQAB", "endorsements": endorsements})
	}
	answer(w, http.StatusOK, Object{"keys": keys})
}

func (f *Fake) serveToken(w http.ResponseWriter, r *http.Request) {
	refuse := func(status int, code, description string) {
		answer(w, status, Object{"error": code, "error_description": description + " Trace ID: 0 Correlation ID: 0"})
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
		answer(w, http.StatusOK, Object{"token_type": "Bearer", "expires_in": 3599, "access_token": token})
	}
}

// guarded requires the bot's token.
func (f *Fake) guarded(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		f.mu.Lock()
		valid := isBearer && f.tokens[token]
		f.mu.Unlock()
		if !valid || f.Revoked() {
			answer(w, http.StatusUnauthorized, Object{"message": "Authorization has been denied for this request."})
			return
		}
		next(w, r)
	}
}

func marshal(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

func answer(w http.ResponseWriter, status int, body Object) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write(marshal(body))
}
