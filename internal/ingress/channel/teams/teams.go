// Package teams is the adapter for Microsoft Teams, by way of the Bot Framework.
//
// Nothing stays connected. Teams posts signed activities to the gateway
// (serve.go, verify.go), and the gateway posts its own to the connector that
// each conversation names (send.go, references.go), with a token that Listen
// keeps fresh (listen.go).
package teams

import (
	"cmp"
	"log/slog"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/markup"
)

const (
	usualConnector = "https://smba.trafficmanager.net/teams"
	usualMetadata  = "https://login.botframework.com/v1/.well-known/openidconfiguration"
)

// Settings are channels.msteams in the config file.
type Settings struct {
	channel.Rules
	AppID       string `json:"app_id"`
	AppPassword string `json:"app_password"`
	// TenantID is the only organisation that is heard. A single-tenant bot needs it.
	TenantID string `json:"tenant_id"`
	// APIURL is the connector of a conversation that has not named its own.
	APIURL string `json:"api_url"`
	// ServiceURLs are connectors to be trusted, beside Microsoft's and APIURL.
	ServiceURLs []string `json:"service_urls"`
	TokenURL    string   `json:"token_url"`
	// OpenIDURL is the metadata that leads to the keys which sign activities.
	OpenIDURL string `json:"openid_url"`
}

// Secrets implements channel.Config.
func (s Settings) Secrets() []string { return []string{strings.TrimSpace(s.AppPassword)} }

// Open implements channel.Config.
func (s Settings) Open(env channel.Env) (channel.Adapter, error) {
	if err := s.tidy(); err != nil {
		return nil, err
	}
	a := &adapter{
		settings: s, hosts: newHosts(append([]string{s.APIURL}, s.ServiceURLs...)), notes: env.State, log: env.Log,
		offers: offers{dir: filepath.Join(env.Dir, "offers")}, chats: channel.NewChatQueue(), doubt: make(chan struct{}, 1),
	}
	// A redirect would take a credential to an address that nobody has checked.
	a.http = channel.WithoutRedirects(env.HTTP)
	a.downloads = &http.Client{Transport: env.HTTP.Transport, CheckRedirect: a.hosts.checkRedirect}
	a.keys = &keyring{http: a.http, metadata: s.OpenIDURL}
	return a, nil
}

// tidy checks the settings, and fills in the defaults.
func (s *Settings) tidy() (err error) {
	s.AppID, s.TenantID = strings.ToLower(strings.TrimSpace(s.AppID)), strings.ToLower(strings.TrimSpace(s.TenantID))
	s.AppPassword = strings.TrimSpace(s.AppPassword)
	switch {
	case !guid.MatchString(s.AppID):
		return run.BadField("app_id", "must be a GUID: copy the Microsoft App ID from the Configuration page of the Azure Bot")
	case s.AppPassword == "":
		return run.BadField("app_password", "is missing: make a client secret under Certificates & secrets of the bot's app registration")
	case guid.MatchString(s.AppPassword):
		return run.BadField("app_password", "looks like a Secret ID: copy the client secret's Value instead")
	case s.TenantID != "" && !guid.MatchString(s.TenantID):
		return run.BadField("tenant_id", "must be a GUID: copy the App Tenant ID from the Configuration page of the Azure Bot")
	}
	usualToken := "https://login.microsoftonline.com/" + cmp.Or(s.TenantID, "botframework.com") + "/oauth2/v2.0/token"
	s.TokenURL, err = channel.BaseURL("token_url", s.TokenURL, usualToken)
	if err != nil {
		return err
	}
	s.APIURL, err = channel.BaseURL("api_url", s.APIURL, usualConnector)
	if err != nil {
		return err
	}
	s.OpenIDURL, err = channel.BaseURL("openid_url", s.OpenIDURL, usualMetadata)
	if err != nil {
		return err
	}
	if !tamperproof(s.OpenIDURL) {
		return run.BadField("openid_url", "must be https://, or on loopback: whoever can change the keys on their way can write as anybody")
	}
	for i, address := range s.ServiceURLs {
		if _, err := channel.BaseURL("service_urls."+strconv.Itoa(i), address, usualConnector); err != nil {
			return err
		}
	}
	return nil
}

type adapter struct {
	settings        Settings
	hosts           hosts
	http, downloads *http.Client
	keys            *keyring
	notes           channel.StateStore
	offers          offers
	chats           *channel.ChatQueue
	log             *slog.Logger
	// doubt has Listen see whether Microsoft is still there, and still takes the password.
	doubt chan struct{}

	mu       sync.Mutex
	token    string
	listener *listener // nil unless Listen is running
}

// Traits implements channel.Adapter.
func (a *adapter) Traits() channel.Traits {
	return channel.Traits{
		Label: "Microsoft Teams", Format: markup.Format{Syntax: markup.Teams, Limit: 4000}, Buttons: true, TypingLasts: 3 * time.Second,
		Person: parsePerson, Group: parseGroup, Target: parseTarget, Direct: func(person string) string { return toUser + person },
	}
}

// botID is the bot's own id in a conversation.
func (a *adapter) botID() string { return botPrefix + a.settings.AppID }
