package config

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"reins/internal/core/run"
)

var (
	secretName = regexp.MustCompile(`(?i)key|token|secret|passw|credential`)
	// notASecret is for such as KEY_FILE and MAX_TOKENS.
	notASecret = regexp.MustCompile(`(?i)_(file|path|dir|url|tokens)$`)
)

// Secrets lists the credentials in the config, for the leak check. Of an
// agent's env, and of the variables that the file refers to, those are the ones whose names say so.
func (c *Config) Secrets() []string {
	secrets := append(append(secretsInURL(c.Database), secretsInURL(c.Search.BaseURL)...), c.Auth.Token, c.SecretKey, c.Search.APIKey)
	for _, p := range c.Providers {
		secrets = append(append(secrets, p.APIKey), secretsInURL(p.BaseURL)...)
	}
	for _, settings := range c.Channels.all() {
		secrets = append(secrets, settings.Secrets()...)
	}
	for _, f := range c.Forges {
		secrets = append(secrets, strings.TrimSpace(f.Token))
	}
	for _, a := range c.Agents {
		secrets = append(append(secrets, a.Token), secretsInEnv(a.Env)...)
		for _, server := range a.MCP {
			secrets = append(secrets, secretsInServer(server)...)
		}
	}
	for name, value := range c.variables {
		if secretName.MatchString(name) && !notASecret.MatchString(name) {
			secrets = append(secrets, value)
		}
	}
	// A stock password hides nothing, and masking the word would keep agents from
	// reading or writing any file that has it.
	return slices.DeleteFunc(secrets, func(s string) bool { return s == "" || s == "postgres" || s == "password" })
}

func secretsInEnv(env map[string]string) (secrets []string) {
	for name, value := range env {
		secrets = append(secrets, secretsInURL(value)...)
		if secretName.MatchString(name) && !strings.Contains(value, "{key}") {
			secrets = append(secrets, value)
		}
	}
	return secrets
}

// secretsInServer returns the credentials in an MCP server's settings, wherever servers take them.
func secretsInServer(s run.MCPServer) []string {
	secrets := slices.Concat(secretsInEnv(s.Env), secretsInURL(s.URL), secretsInPath(s.URL))
	addIfSecret := func(name, value string) {
		name = strings.ToLower(name)
		// The last word leaves out a scheme, such as Bearer.
		if words := strings.Fields(value); len(words) > 0 && (secretName.MatchString(name) || strings.Contains(name, "authorization") || strings.HasSuffix(name, "auth") || name == "cookie") {
			secrets = append(secrets, words[len(words)-1])
		}
	}
	for name, value := range s.Headers {
		addIfSecret(name, value)
	}
	for i, arg := range s.Command {
		secrets = slices.Concat(secrets, secretsInURL(arg), secretsInPath(arg))
		if at := strings.IndexAny(arg, "=:"); at >= 0 { // --token=x, or Authorization: x
			addIfSecret(arg[:at], arg[at+1:])
			secrets = append(secrets, secretsInURL(arg[at+1:])...)
		} else if strings.HasPrefix(arg, "-") && i+1 < len(s.Command) && !strings.HasPrefix(s.Command[i+1], "-") {
			addIfSecret(arg, s.Command[i+1])
		}
	}
	return secrets
}

// secretsInPath returns the parts of a URL's path that look like keys: some hosted servers have no other.
func secretsInPath(address string) []string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return nil
	}
	return slices.DeleteFunc(strings.Split(u.Path, "/"), func(part string) bool { return len(part) < 24 || !strings.ContainsAny(part, "0123456789") })
}

// secretsInURL returns a URL's password, and the query values whose names say that they are secret.
func secretsInURL(address string) (secrets []string) {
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
