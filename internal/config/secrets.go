package config

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var secretName = regexp.MustCompile(`(?i)key|token|secret|passw|credential`)

// Secrets lists the credentials in the config, for the leak check. Of an
// agent's env, those are the variables whose names say so.
func (c *Config) Secrets() []string {
	secrets := append(append(inURL(c.Database), inURL(c.Search.BaseURL)...), c.Auth.Token, c.SecretKey, c.Search.APIKey)
	for _, p := range c.Providers {
		secrets = append(append(secrets, p.APIKey), inURL(p.BaseURL)...)
	}
	for _, settings := range c.Channels.all() {
		secrets = append(secrets, settings.Secrets()...)
	}
	for _, f := range c.Forges {
		secrets = append(secrets, strings.TrimSpace(f.Token))
	}
	for _, a := range c.Agents {
		secrets = append(secrets, a.Token)
		for name, value := range a.Env {
			if secrets = append(secrets, inURL(value)...); secretName.MatchString(name) && !strings.Contains(value, "{key}") {
				secrets = append(secrets, value)
			}
		}
	}
	// A stock password hides nothing, and masking the word would keep agents from
	// reading or writing any file that has it.
	return slices.DeleteFunc(secrets, func(s string) bool { return s == "" || s == "postgres" || s == "password" })
}

// inURL returns a URL's password, and the query values whose names say that they are secret.
func inURL(address string) (secrets []string) {
	u, err := url.Parse(address)
	if err != nil {
		return nil
	}
	for name, values := range u.Query() {
		if secretName.MatchString(name) {
			secrets = append(secrets, values...)
		}
	}
	password, _ := u.User.Password()
	return append(secrets, password)
}
