package config

import (
	"net/url"
	"regexp"
)

var secretName = regexp.MustCompile(`(?i)key|token|secret|passw|credential`)

// Secrets lists the credentials in the config, for the leak check. Of an
// agent's env, those are the variables whose names say so.
func (c *Config) Secrets() []string {
	secrets := []string{c.Auth.Token, password(c.Database)}
	for _, p := range c.Providers {
		secrets = append(secrets, p.APIKey, password(p.BaseURL))
	}
	for _, a := range c.Agents {
		secrets = append(secrets, a.Token)
		for name, value := range a.Env {
			if secrets = append(secrets, password(value)); secretName.MatchString(name) {
				secrets = append(secrets, value)
			}
		}
	}
	return secrets
}

func password(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	if password, ok := u.User.Password(); ok {
		return password
	}
	return u.Query().Get("password")
}
